"""The completion scripts, in the shells themselves."""

import os
import shutil
import subprocess

import pytest

from tirls.cli import main

OFFERS = {
    "ch": "check",
    "--v": "--version",
    "lower k.py --em": "--emit",
    "lower --emit ll": "llvm",
    "explain data": "data-race",
}
# Each prints, for each of its arguments, the last word once that is completed.
PROBES = {
    "bash": """source ./script
        for line; do COMP_WORDS=(tirls $line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _tirls; echo "${COMPREPLY[@]}"; done
    """,
    "fish": 'source ./script; for line in $argv; complete -C "tirls $line" | cut -f1; end',
    "zsh": r"""zmodload zsh/zpty; zpty z zsh -f -i
        zpty -w z 'source ./script; show() { print -r "<<$BUFFER>>"; BUFFER=; }; zle -N show; bindkey "^G" show; echo $((6*7))'
        zpty -r z out '*42*'
        for line; do
            zpty -w -n z "tirls $line"$'\t\a'; zpty -r z out '*<<tirls*>>*'
            print -r -- ${${=${${out##*<<}%%>>*}}[-1]}
        done
    """,
}


@pytest.mark.parametrize("shell", PROBES)
def test_a_shell_completes_commands_flags_and_values(shell, tmp_path, capsys):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    main(["completion", shell])
    (tmp_path / "script").write_text(capsys.readouterr().out)
    (tmp_path / "probe").write_text(PROBES[shell])
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TERM": "dumb"}
    done = subprocess.check_output([shell, "probe", *OFFERS], cwd=tmp_path, env=environment, text=True, timeout=120)
    assert done.split() == list(OFFERS.values())
