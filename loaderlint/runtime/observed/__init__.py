"""Finds faults in what the probe saw of a run, and ties them to what `check` reports."""
