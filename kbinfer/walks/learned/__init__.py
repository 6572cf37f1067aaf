"""Learned walks: a small state flows from the asked entity along a budget of edges.

Each edge multiplies the state by weights of its relation, so all path types are learned at once.
A query runs `pushes` layers outwards, then one *pull* layer in which the best candidates read
their own edges, then one layer without edges.

`network` holds the weights, `tape` lays out one query's edges, `layers` computes along them in
both directions, and `training` and `ranking` are the two entry points.
"""
