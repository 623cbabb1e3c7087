"""Files on disk: which calls read them, and which files a path names."""
