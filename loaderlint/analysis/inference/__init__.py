"""What is this value? Its kind, dtype, rank and size."""
