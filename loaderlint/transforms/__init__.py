"""Rewrites that are too large for a rule. `vectorizer.py` runs the steps of the loop rewrite."""
