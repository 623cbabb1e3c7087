"""`loaderlint profile`: where the wait for data goes, and what to do about it."""
