"""Relax: `R` for the bodies of `@R.function`, and `tvm.relax` for graphs that are built by calls."""

from tirls.api.relax import blocks, calls, nn, passes, running, tensors
from tirls.api.relax.namespace import RELAX, R

__all__ = ["RELAX", "R", "blocks", "calls", "nn", "passes", "running", "tensors"]
