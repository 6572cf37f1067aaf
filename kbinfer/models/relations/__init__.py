"""Models that say which relation joins two entities."""
