"""LL202 reload-per-item: the rule, with the analysis and fix that only it needs."""
