"""A file, rewritten for another release of TVM.

`reading` evaluates it and remembers what each expression was. `schedules`, `script` and `pruning` turn schedules of
tensor expressions into TVMScript, and `unscheduled` finds those that need none. `walker` then applies the rules for
spellings, which make `edits`. `review`, imported apart because it runs kernels, compares the result with the original.
"""

from tirls.migrate.job import MigrationError, Remark, Rewriting
from tirls.migrate.rewriting import rewrite, target_release

__all__ = ["MigrationError", "Remark", "Rewriting", "rewrite", "target_release"]
