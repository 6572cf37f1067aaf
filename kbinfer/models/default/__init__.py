"""The default model: learned walks, path types and embeddings under one combiner."""
