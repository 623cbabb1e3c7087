"""Which expressions may share memory, and what may write to it."""
