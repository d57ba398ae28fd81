"""Replaying a built-in method's work without its Python and without autograd, to the same bits.

At these sizes, getting to an operator takes torch longer than the operator does. So `methods` runs a method
once more under a `tape`, and then repeats the tape. A user's code is never recorded: `call_outs` runs it.
"""
