"""Worker processes, ranks, and what frameworks do about them."""
