"""Networks that agents and extractors share."""
