"""LL408 unpicklable-in-worker: the rule, with the analysis and fix that only it needs."""
