"""LL402 unsharded-iterable: the rule, with the analysis and fix that only it needs."""
