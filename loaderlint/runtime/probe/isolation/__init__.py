"""Keeps a run's writes away from the user's files.

loaderlint uses it to start a command, and the probe to start a forked run and to hook Python.
"""
