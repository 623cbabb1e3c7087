"""LL103 materialized-loader: the rule, with the analysis and fix that only it needs."""
