"""Turns files and named data sets into batches of nodes and edges. Knows nothing of the engine."""
