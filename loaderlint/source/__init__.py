"""One file as text and trees: decoding, notebooks, blocks, parsing, positions and edits."""
