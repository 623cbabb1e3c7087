"""`loaderlint validate`: compares versions of a program, by their batches and then their speed."""
