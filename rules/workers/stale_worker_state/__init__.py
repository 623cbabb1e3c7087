"""LL406 stale-worker-state: the rule, with the analysis and fix that only it needs."""
