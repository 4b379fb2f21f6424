"""The functions that `python.lark` names. Each builds a node, and rejects what the grammar is too wide to reject."""

from tirls.parser.actions import clauses, expressions, parameters, patterns, statements, strings
from tirls.parser.actions.registry import ACTIONS, SPANLESS_ACTIONS

__all__ = ["ACTIONS", "SPANLESS_ACTIONS", "clauses", "expressions", "parameters", "patterns", "statements", "strings"]
