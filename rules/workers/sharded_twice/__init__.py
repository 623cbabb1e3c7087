"""LL410 sharded-twice: the rule, with the analysis and fix that only it needs."""
