"""The building blocks with which families, estimators and `emit` prepare C for the templates."""
