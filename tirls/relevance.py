"""Which files tirls looks at. The server asks this without loading the compiler."""

import re

_IMPORTS_TVM = re.compile(
    r"^[^\w\n]*+(?:from\s+(?:tvm|topi|vta)\b|import\s[^#\n]*(?<![\w.])(?:tvm|topi|vta)\b)", re.MULTILINE
)
_USES_TVM = re.compile(r"\.prim_func\b|\bte\.(?:compute|placeholder|create_schedule)\b")
_IMPORTS_TILELANG = re.compile(r"^[ \t]*+(?:from|import) +tilelang\b.*\blanguage\b", re.MULTILINE)


def uses_tvm(text: str, path: str) -> bool:
    """Whether a file is worth analysing. It may have `T` or `te` from a file of its project, but not from TileLang."""
    if path.lower().endswith(".tir"):
        return True
    if path.lower().endswith(".ipynb"):  # JSON, whose strings hold the lines
        text = text.replace("\\n", "\n").replace('"', "\n")
    text = text.replace("\r", "\n")
    if "tilelang" in text and _IMPORTS_TILELANG.search(text) and "tvm.script" not in text:
        return False  # such files import TVM too, for its types
    if _IMPORTS_TVM.search(text):
        return True
    return _USES_TVM.search(text) is not None and "tilelang" not in text
