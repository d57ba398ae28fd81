"""Ways to compute an agent's updates. Each gives the same update as autograd."""
