"""Keeping the plain attributes of a user's classes, in checkpoints and in policies."""
