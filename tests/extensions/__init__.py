"""A model family and an estimator from outside the package. docs/development.md explains both."""
