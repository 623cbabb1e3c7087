"""Builds LibCST's nodes for everyday Python, many times faster than LibCST's parser does.

The nodes have the parser's tokens, but default whitespace and no comments. Nothing here reports
an error: whatever is rare, new or wrong is refused, and left to that parser.
"""
