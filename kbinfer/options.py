"""Choices and defaults that the command line shares with the engine. Cheap to import."""

from enum import StrEnum


class Effort(StrEnum):
    QUICK = "quick"
    STANDARD = "standard"
    THOROUGH = "thorough"


class ModelName(StrEnum):
    DEFAULT = "default"
    EMBEDDING = "embedding"


class Format(StrEnum):
    TSV = "tsv"
    CSV = "csv"
    PARQUET = "parquet"
    N_TRIPLES = "nt"
    N_QUADS = "nq"
    TURTLE = "ttl"


class Task(StrEnum):
    LINK = "link"
    TRIPLE = "triple"
    ANOMALY = "anomaly"


class ErrorKind(StrEnum):
    EASY = "easy"
    HARD = "hard"
    SWAPPED = "swapped"
    REVERSED = "reversed"
    RELATION = "relation"
    MERGED = "merged"


MIN_PROBABILITY = 0.5
MOST_INFERRED = 100_000
MOST_ANOMALIES = 20
MOST_ANSWERS = 100_000
ERROR_RATE = 0.01
HUB = 1000
FANOUT = 25
WORKSPACE = ".kbinfer"
DEMO_WORKSPACE = ".kbinfer-demo"
