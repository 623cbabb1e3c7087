"""Whether the passes of a loop may be done at once, and on what conditions."""
