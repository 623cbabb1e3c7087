"""LL2xx: work repeated for every sample."""
