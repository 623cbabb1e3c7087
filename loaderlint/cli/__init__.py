"""The click commands. They parse, call and print."""
