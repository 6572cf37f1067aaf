"""Compiled kernels that walk a graph."""
