"""Path ranking: linear models on the probabilities of random walks along path types."""
