"""LL401 missing-set-epoch: the rule, with the analysis and fix that only it needs."""
