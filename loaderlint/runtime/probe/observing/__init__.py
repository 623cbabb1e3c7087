"""Watches the user's own run for what shows a fault, and for the types of its data.

It fetches no sample and draws no random number of the program's. All of it is bounded by counts,
so it costs nothing once a loader's first passes are over. `runtime/observed` judges the records.
"""
