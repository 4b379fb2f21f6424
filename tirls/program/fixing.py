"""Applying every safe fix."""

from __future__ import annotations

from tirls.diagnostics.finding import Replacement, apply_edits
from tirls.program.program import Program

_MOST_ROUNDS = 10


def fix_all(program: Program) -> tuple[Program, int]:
    """The program after its safe fixes, and their number. Fixes that touch one another wait for the next round."""
    count = 0
    for _ in range(_MOST_ROUNDS):
        edits: list[Replacement] = []
        lines: set[int] = set()
        applied = 0
        for finding in program.diagnostics:
            if not any(each.safe for each in finding.candidates):  # `fixes` would try the others for nothing
                continue
            if (remedy := next((each for each in finding.fixes if each.safe), None)) is None:
                continue
            touched = {line for each in remedy.edits for line in range(each.location.line, each.location.end_line + 1)}
            if lines.isdisjoint(touched):
                lines |= touched
                edits += remedy.edits
                applied += 1
        if not edits:
            break
        program, count = program.edited(apply_edits(program.text, edits)), count + applied
    return program, count
