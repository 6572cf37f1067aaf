"""The failures that kbinfer reports as one message: each states its cause and a remedy."""


class KbinferError(Exception):
    """Base of every expected failure."""


class InputError(KbinferError):
    """A file, name or option cannot be used."""


class UsageError(InputError):
    """The arguments do not go together."""


class StoreError(KbinferError):
    """Neo4j or the workspace cannot do what was asked."""


class DamagedFileError(StoreError, ValueError):
    """A file of kbinfer's own is not as it was written."""


class ModelError(KbinferError):
    """A model is missing, cannot be fitted, or cannot answer this kind of question."""
