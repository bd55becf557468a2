"""The family-neutral per-sample arithmetic, in the order in which the generated C performs it."""
