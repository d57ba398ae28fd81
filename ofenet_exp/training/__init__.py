"""One run: building its parts, the training loop, evaluation and saved policies."""
