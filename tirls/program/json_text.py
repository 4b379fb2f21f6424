"""Places in JSON text, so that one value can change while every other character stays."""

from __future__ import annotations

import json
import re

_BETWEEN = re.compile(r"[\s,:]*")
_read = json.JSONDecoder().raw_decode


def members(text: str, start: int) -> dict[str | int, slice]:
    """Where the values are in the object or array that opens at `start`, by key or position. `text` must be valid."""

    def skip(at: int) -> int:
        return found.end() if (found := _BETWEEN.match(text, at)) else at

    start = skip(start)
    places: dict[str | int, slice] = {}
    at = skip(start + 1)
    while text[at] not in "]}":
        key: str | int = len(places)
        if text[start] == "{":
            key, at = _read(text, at)
            at = skip(at)
        places[key] = slice(at, _read(text, at)[1])
        at = skip(places[key].stop)
    return places


def restated(old: str, text: str, *, is_ascii: bool) -> str:
    """`text` in the form of `old`, which is a JSON string or a list of lines. Lines that stay keep their spelling."""
    if not old.startswith("["):
        return json.dumps(text, ensure_ascii=is_ascii)
    places = list(members(old, 0).values())
    spelled = {json.loads(old[each]): old[each] for each in places}
    lines = [spelled.get(each) or json.dumps(each, ensure_ascii=is_ascii) for each in re.findall(r".*\n|.+", text)]
    if not places or not lines:
        return f"[{', '.join(lines)}]"
    opening, closing = old[: places[0].start], old[places[-1].stop :]
    joint = old[places[0].stop : places[1].start] if len(places) > 1 else f",{opening[1:]}"
    return opening + joint.join(lines) + closing
