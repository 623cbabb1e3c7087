"""What is read from disk, and what is kept in memory."""
