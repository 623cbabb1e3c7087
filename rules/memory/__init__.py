"""LL3xx: what is kept in memory."""
