"""Files as text: discovery, decoding, notebooks, blocks, positions and edits."""
