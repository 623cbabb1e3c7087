"""Builds LibCST's tree from Python's own, in a fraction of the time that LibCST's parser takes.

The tree has the same nodes and tokens as the parser's, with default whitespace and no comments.
"""
