"""LL404 shared-handle: the rule, with the analysis and fix that only it needs."""
