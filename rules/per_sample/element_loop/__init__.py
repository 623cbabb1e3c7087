"""LL201 element-loop: the rule, with the analysis that only it needs."""
