"""Questions asked in bulk, as pure functions of a graph and a model."""
