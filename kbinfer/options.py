"""Choices and defaults that the command line shares with the engine. Cheap to import."""

from enum import StrEnum


class Effort(StrEnum):
    QUICK = "quick"
    STANDARD = "standard"
    THOROUGH = "thorough"


class ModelName(StrEnum):
    DEFAULT = "default"
    EMBEDDING = "embedding"


MIN_PROBABILITY = 0.5
MOST_INFERRED = 100_000
ERROR_RATE = 0.01
WORKSPACE = ".kbinfer"
DEMO_WORKSPACE = ".kbinfer-demo"
