"""LL409 missing-main-guard: the rule, with the analysis and fix that only it needs."""
