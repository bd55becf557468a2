"""Estimating the coefficients of a NARX model, for one output or several."""
