"""LL1xx: how a loader is iterated."""
