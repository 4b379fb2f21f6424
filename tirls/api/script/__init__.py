"""TVMScript: the names of `T` and `I`, and the builder that they add statements to."""

from tirls.api.script import (
    blocks,
    branches,
    cuda,
    expressions,
    foreign,
    functions,
    loops,
    lowered,
    matrices,
    memory,
    packed,
    pointers,
    structures,
    threads,
    types,
)
from tirls.api.script.functions import I
from tirls.api.script.namespace import T

__all__ = [
    "I",
    "T",
    "blocks",
    "branches",
    "cuda",
    "expressions",
    "foreign",
    "functions",
    "loops",
    "lowered",
    "matrices",
    "memory",
    "packed",
    "pointers",
    "structures",
    "threads",
    "types",
]
