"""A sweep from start to end, as functions that return values: plan, estimate, launch, conclude."""
