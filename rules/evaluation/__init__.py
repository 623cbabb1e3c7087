"""LL5xx: evaluation."""
