"""`topi`: the library of `tirls.topi` under TVM's names and parameters."""

from tirls.api.table import Namespace
from tirls.api.topi.arguments import declare_modules
from tirls.api.topi.arrays import declare_operators

TOPI = Namespace("topi")
declare_operators(TOPI)

TOPI.link("nn", "tirls.api.topi.nn:NN", "The layers of neural networks.")
TOPI.link("image", "tirls.api.topi.image:IMAGE", "Resizing.")
TOPI.link("testing", "tirls.api.topi.testing:TESTING", "NumPy references.")
TOPI.link("tag", "tirls.api.topi.utils:TAG", "The tags by which schedules tell kinds of operators apart.")
TOPI.link("utils", "tirls.api.topi.utils:UTILS", "Helpers for computes and schedules.", since="0.8")
TOPI.link("util", "tirls.api.topi.utils:UTILS", "Helpers for computes and schedules.", until="0.7", successor="utils")
TOPI.link("get_const_tuple", "tirls.api.topi.utils:GET_CONST_TUPLE", "A shape, with its constants as Python integers.")
for _name, _doc in (("generic", "any target"), ("x86", "CPUs"), ("arm_cpu", "CPUs"), ("cuda", "GPUs")):
    TOPI.link(_name, f"tirls.api.topi.targets:{_name.upper()}", f"Default schedules for {_doc}.", until="0.19")
declare_modules(
    TOPI, "broadcast", "math", "reduction", "tensor", "transform", "scan", "sort", "searchsorted", "scatter_elements"
)
