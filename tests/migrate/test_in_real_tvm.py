"""What comes out of a migration runs in TVM 0.27, and gives the right numbers there."""

import re
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support.migration import PROGRAMS, migrated, remaining
from tests.support.real_tvm import run_in_tvm
from tirls.migrate.comparison import Verdict

CASES = Path(__file__).parents[3] / "shared" / "cases"


def _written(name, text, folder):
    new, found = migrated(text)
    assert remaining(found) == [], name
    outcomes = (each.outcome for each in found.comparisons if "call_packed" not in each.outcome.detail)
    assert {each.verdict for each in outcomes} <= {Verdict.IDENTICAL, Verdict.AGREES}, name
    (path := folder / f"{name}.py").write_text(new, encoding="utf-8")
    return path


def _failures(jobs, folder):
    return {Path(job["path"]).stem: fault for job, fault in zip(jobs, run_in_tvm(jobs, folder), strict=True) if fault}


def test_programs_that_check_their_own_results(tmp_path):
    paths = [_written(name, text, tmp_path) for name, text in PROGRAMS.items()]
    assert _failures([{"path": str(each)} for each in paths], tmp_path) == {}
    for each in paths:
        assert migrated(each.read_text())[0] == each.read_text(), "a second migration changes nothing"


@pytest.mark.skipif(not CASES.is_dir(), reason="the cases are not beside this checkout")
def test_every_clean_case_for_the_cpu_gives_its_stored_result(tmp_path):
    jobs = []
    for case in sorted(each for group in ("script", "schedule", "te") for each in (CASES / group).glob("*.py")):
        text = case.read_text(encoding="utf-8")
        options = dict(re.findall(r"(\w+)=(\S+)", text.partition("\n")[0]))
        is_broken_in_tvm = "sch.tensorize(" in text and version("apache-tvm-ffi") == "0.1.16"  # see docs/migration.md
        if options.get("target", "llvm") == "llvm" and "# expect" not in text and not is_broken_in_tvm:
            path, stored = _written(case.stem, text, tmp_path), case.with_suffix(".npz")
            call = {"stored": str(stored), "entry": options.get("entry", "main")} if stored.exists() else {}
            jobs.append({"path": str(path), **call})
    assert jobs
    assert _failures(jobs, tmp_path) == {}
