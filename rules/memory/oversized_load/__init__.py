"""LL301 oversized-load: the rule, with the analysis and fix that only it needs."""
