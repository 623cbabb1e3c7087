"""LL201 element-loop: the rule, with the analysis and fix that only it needs."""
