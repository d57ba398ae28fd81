"""Fast forms of parts on the CPU. Each gives what its part defines, by the C in `kernels/`.

- `layers` has each layer's pass forward and back, and `passes` makes a list of them one node of autograd.
- `forms` says which modules are such lists. It reads a module anew at every call, and keeps nothing of it.
- `descent` is the optimisers' step, and `tuned` gives an agent's parts their forms.
"""
