"""Comparing methods on the same rows: the baselines, repeated cross-validation and its tables."""
