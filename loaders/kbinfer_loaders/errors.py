"""The one failure that loaders report."""


class LoadError(Exception):
    """A source cannot be read. The message has its place, the cause and a remedy."""
