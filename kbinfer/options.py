"""Choices and defaults that the command line shares with the engine. Cheap to import."""

from enum import StrEnum


class Effort(StrEnum):
    QUICK = "quick"
    STANDARD = "standard"
    THOROUGH = "thorough"


class ModelName(StrEnum):
    DEFAULT = "default"
    EMBEDDING = "embedding"
    PRA = "pra"
    RWR = "rwr"
    FOIL = "foil"
    NAIVE_BAYES = "naive-bayes"
    FLOW = "flow"
    MAJORITY = "majority"


class Paths(StrEnum):
    COMPILED = "compiled"
    CYPHER = "cypher"


class Format(StrEnum):
    TSV = "tsv"
    CSV = "csv"
    PARQUET = "parquet"
    N_TRIPLES = "nt"
    N_QUADS = "nq"
    TURTLE = "ttl"
    CONLLU = "conllu"
    TEXT = "text"


class Task(StrEnum):
    LINK = "link"
    RELATION = "relation"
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
MAPPED = 50_000
MOST_COMMUNITIES = 1_000_000
HUB = 1000
FANOUT = 25
WORKSPACE = ".kbinfer"
DEMO_WORKSPACE = ".kbinfer-demo"
