"""What model families build on: the common fields, the fit pipeline and estimator tuning."""
