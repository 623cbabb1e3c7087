"""Turns each operation of one pass into an operation on arrays, for all passes.

Dtypes, overflow and bounds are settled here, an operation at a time, since they decide which of
several array forms is exact. Where none is, the loop is refused.
"""
