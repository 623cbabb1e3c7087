"""LL205 tensor-from-arrays: the rule, with the analysis and fix that only it needs."""
