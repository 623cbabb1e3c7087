"""LL203 pandas-row-access: the rule, with the analysis and fix that only it needs."""
