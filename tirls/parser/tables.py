"""The LALR tables. Lark builds them from `python.lark`; they are kept on disk, so most starts never import it."""

from __future__ import annotations

import marshal
import zlib
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import platformdirs

if TYPE_CHECKING:
    from lark.grammar import Rule

_GRAMMAR = Path(__file__).with_name("python.lark")
_CHECKSUM_BYTES = 4


class Tables(NamedTuple):
    """States count from 1. A move is the state to shift to, or `~index` of the rule to reduce by; 0 is an error."""

    moves: list[dict[str, int]]  # by state, then by kind of token
    gotos: list[dict[str, int]]  # by state, then by the name of a rule
    rules: list[tuple[str, int, str, tuple[int, ...]]]  # name, length, action, and `_picks`
    starts: dict[str, int]


def load_tables(directory: Path | None = None) -> Tables:
    """The tables from the cache in `directory`. A missing or damaged entry is rebuilt, and stored if possible."""
    try:
        path = (directory or platformdirs.user_cache_path("tirls", appauthor=False)) / f"grammar-{_key()}.tables"
    except (OSError, RuntimeError):  # there is no home directory, or Lark's source cannot be read
        return build_tables()
    with suppress(OSError, EOFError, TypeError, ValueError):
        stored = path.read_bytes()
        if stored[:_CHECKSUM_BYTES] == _checksum(stored[_CHECKSUM_BYTES:]):
            return Tables(*marshal.loads(stored[_CHECKSUM_BYTES:]))
    tables = build_tables()
    _store(path, marshal.dumps(tuple(tables)))
    return tables


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


def _key() -> str:
    """Changes with the grammar, the format of the tables, and Lark's version, which stands in its `__init__.py`."""
    lark = find_spec("lark")
    files = (_GRAMMAR, Path(__file__), Path(lark.origin if lark and lark.origin else __file__))
    return "".join(_checksum(file.read_bytes()).hex() for file in files) + f"-{marshal.version}"


def _store(path: Path, data: bytes) -> None:
    from tirls.files import write_atomically

    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _checksum(data) + data)


def build_tables() -> Tables:
    """Raises if the grammar has a conflict of any kind."""
    from lark.common import ParserConf
    from lark.load_grammar import load_grammar
    from lark.parsers.lalr_analysis import IntParseTable, LALR_Analyzer, Shift

    starts = ["line", "expression"]
    text = _GRAMMAR.read_text(encoding="utf-8")
    grammar, _ = load_grammar(text, _GRAMMAR.name, [], False)  # type: ignore[no-untyped-call]
    terminals, rules, _ = grammar.compile(starts, set())
    analyzer = LALR_Analyzer(ParserConf(rules, {}, starts), strict=True)
    analyzer.compute_lalr()  # type: ignore[no-untyped-call]
    table: object = analyzer.parse_table
    assert isinstance(table, IntParseTable)

    kinds = {terminal.name: terminal.pattern.value for terminal in terminals}
    numbers = {rule: number for number, rule in enumerate(rules)}
    names = {rule.origin.name for rule in rules}
    moves: list[dict[str, int]] = [{} for _ in range(len(table.states) + 1)]
    gotos: list[dict[str, int]] = [{} for _ in moves]
    for state, row in table.states.items():
        for symbol, (action, target) in row.items():
            move = target + 1 if action is Shift else ~numbers[target]
            (gotos if symbol in names else moves)[state + 1][str(kinds.get(symbol, symbol))] = move
    for state in table.end_states.values():
        moves[state + 1]["$END"] = state + 1
    return Tables(
        moves,
        gotos,
        [(str(rule.origin.name), len(rule.expansion), str(rule.alias or ""), _picks(rule)) for rule in rules],
        {start: state + 1 for start, state in table.start_states.items()},
    )


def _picks(rule: Rule) -> tuple[int, ...]:
    """Where the arguments of a rule's action lie on the stack: counted from its top, or 0, the None at its bottom."""
    picks = []
    index = -len(rule.expansion)
    for absent in rule.options.empty_indices or [False] * len(rule.expansion):
        if absent:
            picks.append(0)
            continue
        symbol = rule.expansion[index]
        dropped = symbol.name.startswith("_") or getattr(symbol, "filter_out", False)
        if rule.options.keep_all_tokens or not dropped:
            picks.append(index)
        index += 1
    return tuple(picks)
