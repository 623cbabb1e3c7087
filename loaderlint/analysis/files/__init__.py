"""Files, their outlines and imports. Nothing here needs LibCST until a block is parsed."""
