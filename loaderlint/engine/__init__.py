"""Settings, rule loading, running, suppression, caching and fixing."""
