"""What the code means: names, values, reach and the project index."""
