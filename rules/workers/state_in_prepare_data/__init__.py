"""LL411 state-in-prepare-data: the rule, with the analysis and fix that only it needs."""
