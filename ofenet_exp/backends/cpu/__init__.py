"""Faster ways to do what the agents and extractors define. Each gives the same update.

On the CPU, gradients are worked by hand through scratch arrays that are allocated once:

- Activations are [stack, features, batch], so that a range of features is contiguous. Row 0 holds ones,
  and column 0 of a weight matrix is its bias, so one product does both.
- `products` does the matrix work on NumPy arrays, and torch the elementwise work on the same memory.
- The modules' parameters become views of flat storage, so they stay current and checkpoints do not differ.
"""
