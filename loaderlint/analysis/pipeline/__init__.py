"""Loaders and datasets, and what runs per epoch, step or sample."""
