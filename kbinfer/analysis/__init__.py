"""What a graph is like: statistics, communities, maps and projections."""
