"""LL405 cuda-in-dataset: the rule, with the analysis and fix that only it needs."""
