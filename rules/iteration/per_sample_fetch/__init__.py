"""LL104 per-sample-fetch: the rule, with the analysis and fix that only it needs."""
