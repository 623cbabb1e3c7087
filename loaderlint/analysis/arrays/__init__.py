"""Arrays, tensors and frames, and the loops over them."""
