"""Runs the user's program to validate fixes and to profile its loaders."""
