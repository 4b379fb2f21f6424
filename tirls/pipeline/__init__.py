"""One function's way to one target: checks, passes, code. Nothing else reports what the checks find."""

from tirls.pipeline.backend import Kernel, Listing, Locate, Written
from tirls.pipeline.compilation import Compilation, NoSuchForm, NotCompilable, Status, compilation_of
from tirls.pipeline.targets import TARGETS, kind_of, target_of

__all__ = [
    "TARGETS",
    "Compilation",
    "Kernel",
    "Listing",
    "Locate",
    "NoSuchForm",
    "NotCompilable",
    "Status",
    "Written",
    "compilation_of",
    "kind_of",
    "target_of",
]
