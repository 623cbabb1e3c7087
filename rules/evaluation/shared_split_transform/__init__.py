"""LL502 shared-split-transform: the rule, with the analysis and fix that only it needs."""
