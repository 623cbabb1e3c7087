"""Keeps a fix from calling a builtin whose name the file uses for something else."""

import builtins
import re

import libcst as cst

from loaderlint import bindings, require, syntax

_PROSE = re.compile(r'""".*?"""|#[^\n]*', re.DOTALL)
_NAME = re.compile(r"(?<![\w.\"$])(?<!def )[a-z]+\b(?! ?=)")


def require_builtins(code: str, at: cst.CSTNode, *, is_helper: bool = False) -> None:
    """Withhold the fix if new code at this place, or in a top-level helper, would call one."""
    scopes = [
        each for each in syntax.ancestors(at) if type(each) in (*syntax.FUNCTIONS, cst.Module)
    ]
    for name in dict.fromkeys(_NAME.findall(_PROSE.sub("", code))):
        is_taken = hasattr(builtins, name) and any(
            bindings.bindings_in(scope, name) for scope in scopes[-1 if is_helper else 0 :]
        )
        require(not is_taken, f"it needs the builtin `{name}`, and a variable has taken that name")
