"""`relay.image`."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Sequence

from tirls.api.graphs import windows
from tirls.api.graphs.names import Extents, typed
from tirls.api.relay.namespace import IMAGE
from tirls.api.table import ApiFunction
from tirls.diagnostics import Code, Edit, Fix, Span, error, hint
from tirls.edsl.host import here, host
from tirls.graph.ir import Value
from tirls.ir import DType

RESIZE = {len(spatial): windows.resizer(f"NC{spatial}", "", -0.5) for spatial in ("W", "HW", "DHW")}
for _count, _function in RESIZE.items():
    IMAGE.op(f"resize{_count}d", since=None if _count == 3 else "0.8")(_function)


def _resize(
    data: Value,
    size: Extents,
    layout: str = "NCHW",
    method: str = "bilinear",
    coordinate_transformation_mode: str = "half_pixel",
    out_dtype: DType | None = None,
    *,
    rounding_method: str = "",
    bicubic_alpha: float = -0.5,
    bicubic_exclude: bool = False,
    align_corners: bool | None = None,
) -> Value:
    """What TVM 0.8 and later call `resize2d`."""
    _report_renaming(here())
    mode = {None: coordinate_transformation_mode, True: "align_corners", False: "asymmetric"}[align_corners]
    return RESIZE[2](
        data, size, None, layout, method, mode, rounding_method, bicubic_alpha, bicubic_exclude, 0.0, out_dtype
    )


IMAGE.define("resize", ApiFunction("relay.image.resize", typed(_resize)), _resize.__doc__ or "")


def _report_renaming(call: Span) -> None:
    """This is reported at the call, and not at the name, because the fix rewrites the arguments too."""
    dialect = host().dialect
    if dialect.release >= (0, 8):
        uses = f", but this project uses {dialect.stated}" if dialect.stated else ""
        message = (
            f"`relay.image.resize` exists in TVM up to 0.7{uses}; {dialect.release} calls it `relay.image.resize2d`"
        )
        host().report((error if dialect.stated else hint)(Code.RENAMED_API, call, message, fixes=_as_resize2d(call)))


def _as_resize2d(call: Span) -> list[Fix]:
    """`resize2d` takes `roi` third, and has other words for the methods and their options."""
    try:
        node = ast.parse(text := f"({call.text})", mode="eval").body
    except SyntaxError:
        return []
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute) or len(node.args) > 6:
        return []
    if any(isinstance(each, ast.Starred) for each in node.args) or not all(each.arg for each in node.keywords):
        return []
    source: Callable[[ast.expr], str] = lambda each: ast.get_source_segment(text, each) or ""  # noqa: E731
    given = [
        *zip(inspect.signature(_resize).parameters, node.args, strict=False),
        *((x.arg or "", x.value) for x in node.keywords),
    ]
    words: Sequence[tuple[str, str]] = (("bilinear", "linear"), ("bicubic", "cubic"))
    parts, is_safe = [], True
    for at, (name, value) in enumerate(given):
        written = source(value)
        if name == "align_corners":
            name, written = "coordinate_transformation_mode", f'"align_corners" if {written} else "asymmetric"'
        for old, new in words:
            name, written = name.replace(old, new), written.replace(old, new) if name == "method" else written
        is_safe &= name != "method" or isinstance(value, ast.Constant)
        parts.append(written if at < min(2, len(node.args)) else f"{name}={written}")
    return [Fix("Change to `resize2d`", (Edit(call, f"{source(node.func)}2d({', '.join(parts)})"),), is_safe)]
