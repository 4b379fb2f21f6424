"""What is done with an entry: lowering, its steps, compiling and running."""

from __future__ import annotations

import re
from pathlib import Path

from tirls.files import write_atomically
from tirls.ide import lenses, steps
from tirls.pipeline import Listing
from tirls.server.answers.session import Subject
from tirls.server.messages import Json, Refusal

_SUFFIXES = {"tir": ".tir", "llvm": ".ll", "asm": ".s", "cuda": ".cu"}


def _chosen(params: Json) -> tuple[str | None, str | None]:
    return params.get("entry") or None, params.get("target") or None


def _file_name(subject: Subject, params: Json) -> str:
    program = subject.analysis.program
    entry = subject.analysis.entries[program.entry(_chosen(params)[0])]
    stem = Path(program.path).stem
    return re.sub(r"\W", "_", stem if entry in ("main", stem) else f"{stem}_{entry}")


def list_entries(subject: Subject, params: Json) -> list[Json]:
    return [
        {
            **{key: getattr(each, key) for key in ("name", "target", "forms", "suffixes")},
            "status": lenses.status_line([each]),
            "isStep": each.is_step,
            "location": subject.place(each.extent),
        }
        for each in lenses.summaries(subject.analysis, _chosen(params)[1])
    ]


def lower(subject: Subject, params: Json) -> Json:
    program, (name, target) = subject.analysis.program, _chosen(params)
    listing = program.listing(name, target, params.get("emit") or "tir", params.get("after") or None)
    passes = list(program.compilation(program.entry(name), target).steps)[1:]
    result = {"text": listing.text, "language": listing.language, "passes": passes, "links": _links(subject, listing)}
    if params.get("show"):
        from platformdirs import user_cache_path

        suffix = _SUFFIXES.get(listing.language, f".{listing.language}")
        file = user_cache_path("tirls", appauthor=False, ensure_exists=True) / f"{_file_name(subject, params)}{suffix}"
        write_atomically(file, listing.text.encode("utf-8", "replace"))
        result |= {"file": str(file), "message": f"wrote {file}"}
    return result


def _links(subject: Subject, listing: Listing) -> list[Json]:
    """Each names its `uri` too, if that is a cell."""
    links = []
    for line, span in enumerate(listing.spans):
        if location := span and subject.analysis.locate(span):
            place = subject.place(location)
            links.append({"line": line, **(place if subject.sheet.snapshot.is_notebook else {"range": place["range"]})})
    return links


def _steps(subject: Subject, params: Json) -> list[steps.Change]:
    name, target = _chosen(params)
    return steps.steps(subject.analysis, subject.analysis.program.entry(name), target)


def list_steps(subject: Subject, params: Json) -> list[Json]:
    return [
        {"name": each.name, "kind": each.kind, "isIdle": each.is_idle}
        | ({"location": subject.place(each.location), "call": each.location.text} if each.location else {})
        for each in _steps(subject, params)
    ]


def show_step(subject: Subject, params: Json) -> Json:
    found = _steps(subject, params)
    if not isinstance(at := params.get("index"), int) or not 0 <= at < len(found):
        raise Refusal(f"there is no such step; there are {len(found)}")
    return {"before": found[at].before().text, "after": found[at].after().text}


def compile_entry(subject: Subject, params: Json) -> Json:
    """A relative `output` starts at the source's folder. Without one, the file goes into `build` there."""
    program, (name, target) = subject.analysis.program, _chosen(params)
    path = Path(program.path).parent / (params.get("output") or "build")
    try:
        if not params.get("output"):
            own = subject.analysis.entries[program.entry(name)]
            suffixes = [each.suffixes for each in lenses.summaries(subject.analysis, target) if each.name == own]
            path.mkdir(exist_ok=True)
            path /= _file_name(subject, params) + "".join(suffixes[0][:1])
        written = program.export(path, name, target)
    except OSError as problem:
        raise Refusal(f"cannot write {path}: {problem.strerror or problem}") from None
    return {"output": str(written.path), "message": f"wrote {written.path}" + f": {written.note}" * bool(written.note)}


def run(subject: Subject, params: Json) -> Json:
    """With `timed`, `seconds` is that of the fastest of many calls."""
    from tirls.program.running import duration, run_entry

    program, (name, target) = subject.analysis.program, _chosen(params)
    done = run_entry(program, name, target, timed=bool(params.get("timed")))
    outputs = [{"name": key, "shape": list(each.shape), "dtype": str(each.dtype)} for key, each in done.outputs.items()]
    sizes = ", ".join(f"{key} = {size}" for key, size in done.sizes.items())
    shapes = ", ".join(f"{each['name']}: {each['dtype']}{each['shape']}" for each in outputs)
    took = f"takes {duration(done.seconds)} a call" if params.get("timed") else f"ran in {duration(done.seconds)}"
    title = f"{name or program.entry(name).name} {took} on random inputs{f' with {sizes}' * bool(sizes)}"
    stats = {key: value if isinstance(value, int | float | str) else str(value) for key, value in done.stats.items()}
    message = "; ".join(filter(None, (title, shapes, done.note)))
    return {"seconds": done.seconds, "outputs": outputs, "stats": stats, "message": message}
