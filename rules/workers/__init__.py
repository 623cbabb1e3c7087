"""LL4xx: workers and ranks."""
