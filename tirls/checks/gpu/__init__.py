"""The checks that only a GPU needs. Each says which stage of lowering it is for; docs/gpu.md says what it proves."""

from tirls.checks.gpu.bindings import check_bindings
from tirls.checks.gpu.limits import check_limits
from tirls.checks.gpu.matrices import check_matrix_accesses, check_matrix_calls
from tirls.checks.gpu.threads import check_threads

__all__ = ["check_bindings", "check_limits", "check_matrix_accesses", "check_matrix_calls", "check_threads"]
