"""Models: they see arrays and a path source, never a database."""
