"""LL101 iterator-in-loop: the rule, with the analysis and fix that only it needs."""
