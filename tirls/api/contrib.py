"""What tutorials take from `tvm.contrib` to link, load and compare their kernels."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tirls.api.driver import BuiltModule, SavedModules
from tirls.api.table import Namespace
from tirls.edsl import convert
from tirls.edsl.host import host
from tirls.edsl.unknown import Unknowable

if TYPE_CHECKING:
    from tirls.schedule.te import Tensor

CC, CBLAS, LOADING = Namespace("tvm.contrib.cc"), Namespace("tvm.contrib.cblas"), Namespace("tvm.runtime")


@LOADING.declare()
def load_module(path: object, fmt: object = "") -> BuiltModule:
    """A module that this script has saved."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else convert.to_str(path, "a path")
    if (saved := host().state(SavedModules).get(os.path.basename(name))) is None:
        raise Unknowable("a library that this script has not saved")
    return saved


@CC.declare()
def create_shared(
    output: object,
    objects: object,
    options: object = None,
    cc: object = None,
    cwd: object = None,
    ccache_env: object = None,
) -> None:
    """Writes the shared library of a module that this script has saved as an object file."""
    first, *others = objects if isinstance(objects, list | tuple) and objects else [objects]
    if others:
        raise Unknowable("a library of several object files")
    load_module(first).export_library(output)


@CBLAS.declare()
def matmul(lhs: object, rhs: object, transa: object = False, transb: object = False, **kwargs: object) -> Tensor:
    """The product of two matrices. tirls computes it with loops of its own."""
    from tirls.schedule.te import to_tensor
    from tirls.topi import products

    flips = bool(convert.known(transa)), bool(convert.known(transb))
    return products.matmul(to_tensor(lhs), to_tensor(rhs), None, *flips, name="C")
