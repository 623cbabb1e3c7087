"""Reads a LibCST loop into a typed form, which is all that the later steps see of it."""
