"""LL0xx: the checker's own findings."""
