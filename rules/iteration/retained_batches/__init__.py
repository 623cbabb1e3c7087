"""LL105 retained-batches: the rule, with the analysis and fix that only it needs."""
