"""Value inference: the kind, dtype, rank and size of an expression."""
