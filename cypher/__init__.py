"""Traversals and example queries, as files that can be pasted into any Cypher client."""
