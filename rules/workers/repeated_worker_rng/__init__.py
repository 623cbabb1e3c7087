"""LL403 repeated-worker-rng: the rule, with the analysis and fix that only it needs."""
