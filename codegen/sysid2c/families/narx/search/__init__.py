"""NARX structure selection: generate candidate models and rank them by cross-validated error.

`structure.select_structure` is the entry point. A *candidate* is a model under consideration; the
terms that it may use come from a *dictionary* (polynomial terms, for FROLS) or a *pool* (for
stepwise selection). A *strategy* generates candidates in each fold, a *stage* runs a group of
strategies, and an *evaluation* holds the results of one candidate across the folds.
"""
