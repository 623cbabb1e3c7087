"""Many files: discovery, the import index, and resolving a name to a file."""
