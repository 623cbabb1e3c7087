"""Where is a loader iterated, and what batches does it make?"""
