"""LL302 quadratic-concat: the rule, with the analysis and fix that only it needs."""
