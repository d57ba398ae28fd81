"""Mirrors of a run's folder in wandb and TensorBoard. Training never calls either library."""
