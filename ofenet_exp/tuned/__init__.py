"""Faster ways to do what the agents and extractors define. Each gives the same update."""
