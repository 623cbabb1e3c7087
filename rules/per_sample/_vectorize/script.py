"""The lines that replace a loop. An intermediate value is named if it is used twice, or long."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import libcst as cst

from loaderlint import Context, Fix, Kind

from .._withheld import require

_LIBRARY = re.compile("\1(\\w+)\1")
NP, TORCH = "\1numpy\1", "\1torch\1"
"""Stand for the file's names for the libraries, which are imported only if they are used."""
_LINE_LENGTH = 88


def library_of(family: Kind) -> str:
    return TORCH if family is Kind.TENSOR else NP


@dataclass
class _Line:
    depth: int
    text: str
    names: tuple[tuple[str, str], ...] = ()
    """The placeholder and the preferred name of each variable that it defines."""


class Script:
    def __init__(self, ctx: Context, at: cst.CSTNode) -> None:
        self.patch = ctx.patch()
        self.is_proven = True
        self._at = at
        self._lines: list[_Line] = []
        self._depth = 0
        self._shared: dict[str, str] = {}
        self._width = _LINE_LENGTH - len(self.patch.indent_of(at))
        self.free_names: set[str] = set()
        """The loop's own variables, which may be used again."""

    def assume(self, is_proven: object = False) -> None:
        """Note that the rewrite rests on something that the source may not prove."""
        self.is_proven &= bool(is_proven)

    def fix(self, message: str) -> Fix:
        caveat = "" if self.is_proven else ", assuming types that the source does not prove"
        return self.patch.fix(message + caveat, safe=self.is_proven)

    def add(self, statement: str, guard: str = "") -> None:
        with self.block(guard and f"if {guard}:"):
            self._lines.append(_Line(self._depth, statement))

    def __len__(self) -> int:
        """The number of statements."""
        return sum(not line.names for line in self._lines)

    def define(self, expression: str, *preferred: str) -> list[str]:
        """Placeholders for the expression's value, or for its parts."""
        names = tuple((f"\0{len(self._lines)}.{n}\0", each) for n, each in enumerate(preferred))
        self._lines.append(_Line(self._depth, expression, names))
        return [placeholder for placeholder, _ in names]

    def shared(self, expression: str, preferred: str) -> str:
        """Like `define`, for a value that no statement changes. It is worked out once."""
        if expression not in self._shared:
            [self._shared[expression]] = self.define(expression, preferred)
        return self._shared[expression]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        if header:
            self._lines.append(_Line(self._depth, header))
        outside = dict(self._shared)
        self._depth += bool(header)
        yield
        self._depth -= bool(header)
        self._shared = outside

    def code(self, *, as_expression: bool = False) -> str:
        code = ""
        for line in reversed(self._lines):
            uses = sum(code.count(placeholder) for placeholder, _ in line.names)
            if line.names and not uses:
                continue
            if len(line.names) == 1 and (uses == 1 or as_expression):
                placeholder = line.names[0][0]
                user = next(each for each in code.split("\n") if placeholder in each)
                if as_expression or _length(user + line.text) <= self._width or len(line.text) < 20:
                    code = _inlined(code, placeholder, line.text)
                    continue
            require(not (line.names and as_expression))
            names = [self._name(preferred) for _, preferred in line.names]
            assignment = f"{', '.join(names)} = " if names else ""
            code = f"{'    ' * line.depth}{assignment}{line.text}\n{code}"
            for (placeholder, _), name in zip(line.names, names, strict=True):
                code = code.replace(placeholder, name)
        return _LIBRARY.sub(self._library, code).rstrip()

    def _name(self, preferred: str) -> str:
        if preferred in self.free_names:
            self.free_names.remove(preferred)
            return preferred
        return self.patch.fresh_name(preferred, self._at)

    def _library(self, found: re.Match[str]) -> str:
        return self.patch.library(found[1], self._at, alias="np" if found[1] == "numpy" else "")


def enclosed(expression: str) -> str:
    """The expression, in parentheses unless it binds as tightly as a name."""
    outline = expression
    while (shorter := re.sub(r"\([^()\[\]]*\)|\[[^()\[\]]*\]", "_", outline)) != outline:
        outline = shorter
    return expression if re.fullmatch(r"[\w.\0\1]+", outline) else f"({expression})"


def _length(code: str) -> int:
    return len(code.replace(NP, "np").replace(TORCH, "torch"))


def _inlined(code: str, placeholder: str, expression: str) -> str:
    stands_alone = rf"(?:(?<=[(\[])|(?<=, )){re.escape(placeholder)}(?=[,)\]])"
    code = re.sub(stands_alone, lambda _: expression, code)
    return code.replace(placeholder, enclosed(expression))
