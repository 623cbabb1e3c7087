"""LL407 mutated-sample: the rule, with the analysis and fix that only it needs."""
