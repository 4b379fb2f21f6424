"""The commands and the Python in the README and the manual work as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tirls.cli import main
from tirls.program import find_settings

ROOT = Path(__file__).parents[1]
# The examples of diagnostics.md are kernels with faults, which test_catalogue.py checks.
PAGES = [ROOT / "README.md", *(each for each in sorted(ROOT.glob("docs/*.md")) if each.stem != "diagnostics")]
each_page = pytest.mark.parametrize(
    "text", [each.read_text("utf-8") for each in PAGES], ids=[each.stem for each in PAGES]
)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def status_of(words):
    if words[0] in ("exec", "tune"):  # they change the process
        return subprocess.run([sys.executable, "-m", "tirls", *words], check=False).returncode
    return main(words)


@each_page
def test_a_page_runs_from_top_to_bottom(text, clone):
    """Its blocks of commands and of Python, and the commands in its prose that name an example."""
    names = {}
    for language, block, inline in re.findall(
        r"(?ms)^```(\w*)\n(.*?)^```|(?:`|^    )(tirls [^`\n]*examples/[^`\n]*)", text
    ):
        if language == "python":
            exec(block, names)
        elif language == "toml" and "[tool.tirls]" in block:
            Path("project").mkdir(exist_ok=True)
            Path("project/pyproject.toml").write_text(block)
            Path("project/vta_config.json").write_text("{}")
            assert find_settings("project").root
        for command in re.findall(r"(?m)^(?:\$ )?tirls (.*)", block or inline):
            assert status_of(shlex.split(command, comments=True)) == ("faulty/" in command), command


@each_page
def test_the_commands_flags_and_links_in_its_prose_exist(text, capsys, request):
    for command, rest in set(re.findall(r"`tirls (\w+)([^`]*)`", text)):
        with pytest.raises(SystemExit, match="0"):
            main([command, "--help"])
        assert set(re.findall(r"--[\w-]+", rest)) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    folder = ROOT if request.node.callspec.id == "README" else ROOT / "docs"
    linked = [folder / each for each in re.findall(r"\]\(([\w./-]+\.\w+|LICENSE)[#)]", text)]
    modules = [ROOT / each.replace(".", "/") for each in re.findall(r"python -m ((?:benchmarks|tests)[\w.]+)", text)]
    assert [each for each in linked + modules if not each.exists() and not each.with_suffix(".py").exists()] == []


def test_the_readme_shows_what_check_prints(clone, capsys):
    main(["check", "examples/faulty/blur.py"])
    shown = re.search(r"(?s)```\n(.*?)```", PAGES[0].read_text("utf-8"))[1]
    assert set(shown.splitlines()) <= set(capsys.readouterr().out.splitlines())
