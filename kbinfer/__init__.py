"""Finds the missing facts and the wrong ones in a Neo4j knowledge graph, and says why."""

from typing import TYPE_CHECKING, Any

from kbinfer.errors import InputError, KbinferError, ModelError, StoreError

if TYPE_CHECKING:
    from kbinfer.api.knowledge_base import KnowledgeBase

__all__ = ["InputError", "KbinferError", "KnowledgeBase", "ModelError", "StoreError"]


def __getattr__(name: str) -> Any:
    """Load the engine on first use, so that `kbinfer --help` is instant."""
    if name != "KnowledgeBase":
        raise AttributeError(f"module 'kbinfer' has no attribute {name!r}")
    from kbinfer.api.knowledge_base import KnowledgeBase

    return KnowledgeBase
