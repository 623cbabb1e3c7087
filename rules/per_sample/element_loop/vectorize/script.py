"""The lines that replace a loop. An intermediate value is named if it is used twice, or long."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import libcst as cst

from loaderlint import Context, Fix, Kind, Withheld, bindings, require, syntax

_LIBRARY = re.compile("\1(\\w+)\1")
NP, TORCH = "\1numpy\1", "\1torch\1"
"""Stand for the file's names for the libraries, which are imported only if they are used."""
FLOAT_OVERFLOW = "a number that overflows is no longer an error"
_BUILTIN = re.compile(r"(?<![\w.])(len|min|abs|range|list|map|int|bool)\b")
_SCOPES = (cst.FunctionDef, cst.Module)
_LINE_LENGTH = 88
_LONGEST_LINE = 400
_MOST_STEPS = 600


def library_of(family: Kind) -> str:
    return TORCH if family is Kind.TENSOR else NP


@dataclass
class _Line:
    depth: int
    text: str
    names: tuple[tuple[str, str], ...] = ()
    """The placeholder and the preferred name of each variable that it defines."""


class Script:
    def __init__(self, ctx: Context, at: cst.CSTNode, message: str) -> None:
        self.patch = ctx.patch()
        self._ctx, self._at, self._message = ctx, at, message
        self._lines: list[_Line] = []
        self._depth = self._steps = 0
        self._shared: dict[str, str] = {}
        self._width = _LINE_LENGTH - len(self.patch.indent_of(at))
        self.conditions: list[tuple[str, str]] = []
        """What must hold that the source does not prove, each with the value that it describes."""
        self.changes: list[str] = []
        """What makes the fix unsafe, for its message."""
        self.free_names: set[str] = set()
        """The loop's own variables, which may be used again."""
        self.needs_guard = False
        """The statement being rewritten could raise if no pass reaches it."""
        self.needs_passes = False
        """Some statement could raise if the loop has no pass at all."""
        self.wants_integers = False
        """The expression being rewritten is an index."""
        self.assumes_floats = False
        """Items of unknown type that are computed with are taken for Python's floats."""
        self.writes_shared_memory = False
        """What the loop stores outlasts an error in it."""

    def assume(self, condition: str, *, about: str = "") -> None:
        """Make the fix measured. `about` is the array or sequence whose type it states."""
        self.conditions.append((condition, about))

    def needs_numpy_2(self) -> None:
        """NumPy 1 widened a narrow scalar beside a Python number, but not an array of them."""
        if self._ctx.project_allows("numpy", "2"):
            self.changes.append("gives the same values on NumPy 2, but not always on NumPy 1")
        else:
            self.assume("NumPy is version 2 or later")

    def spend(self) -> None:
        """Count a step, since branches and variables can multiply a short loop's work."""
        self._steps += 1
        require(self._steps <= _MOST_STEPS, "the array form would be too long")

    def require_short(self, code: str) -> None:
        require(_length(code) <= _LONGEST_LINE, "the array form would be too long")

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Forget what was assumed within, if that ends in a refusal."""
        before = self.conditions[:], self.changes[:], self.needs_guard, self.needs_passes
        try:
            yield
        except Withheld:
            self.conditions, self.changes, self.needs_guard, self.needs_passes = before
            raise

    @contextmanager
    def for_integers(self) -> Iterator[None]:
        outer, self.wants_integers = self.wants_integers, True
        try:
            yield
        finally:
            self.wants_integers = outer

    def fix(self) -> Fix:
        # Any other statement of a type implies that it is a sequence.
        described = {about for text, about in self.conditions if not text.endswith("a sequence")}
        conditions = [
            text
            for text, about in sorted(self.conditions, key=lambda each: not each[1])
            if not (text.endswith("a sequence") and about in described)
        ]
        changes = "; ".join(dict.fromkeys(self.changes))
        message = f"{self._message} ({changes})" if changes else self._message
        return self.patch.fix(message, safe=not changes, only_if=conditions)

    @contextmanager
    def guarded(self, guard: Callable[[], str]) -> Iterator[None]:
        """Put the lines that are added within under a test, if `guard` then gives one."""
        first, outside = len(self._lines), dict(self._shared)
        yield
        if test := guard():
            for line in self._lines[first:]:
                line.depth += 1
            self._lines.insert(first, _Line(self._depth, f"if {test}:"))
            self._shared = outside

    def add(self, statement: str) -> None:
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
            self.require_short(line.text)
            uses = sum(code.count(placeholder) for placeholder, _ in line.names)
            if line.names and not uses:
                continue
            if len(line.names) == 1 and (uses == 1 or as_expression):
                placeholder = line.names[0][0]
                user = next(each for each in code.split("\n") if placeholder in each)
                if as_expression or _length(user + line.text) <= self._width or len(line.text) < 20:
                    code = _inlined(code, placeholder, line.text)
                    continue
            require(not (line.names and as_expression), "the array form is not one expression")
            names = [self._name(preferred) for _, preferred in line.names]
            assignment = f"{', '.join(names)} = " if names else ""
            code = f"{'    ' * line.depth}{assignment}{line.text}\n{code}"
            for (placeholder, _), name in zip(line.names, names, strict=True):
                code = code.replace(placeholder, name)
        scopes = [each for each in syntax.ancestors(self._at) if type(each) in _SCOPES]
        for name in _BUILTIN.findall(code):
            is_shadowed = any(bindings.bindings_in(scope, name) for scope in scopes)
            require(not is_shadowed, f"the name `{name}` does not mean the builtin here")
        return _LIBRARY.sub(self._library, code).rstrip()

    def _name(self, preferred: str) -> str:
        headers: list[cst.For] = syntax.walk(self._at, cst.For)
        taken = {name.value for each in headers for name in syntax.walk(each.iter, cst.Name)}
        if preferred in self.free_names - taken:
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


def operand(expression: str, sign: str, is_left: bool) -> str:
    """The expression beside an operator: in parentheses, unless it is plain that it needs none."""
    inner = _outermost_operators(expression)
    if sign[0] in "<>=!":
        is_tighter = inner <= {*"+-*/%", "//", "**"}
    else:
        tighter = {*"*/%", "//", "**"} if sign in "+-" else {"**"}
        level = {*"+-"} if sign in "+-" else {*"*/%", "//"}
        is_tighter = sign in (*"+-*/%", "//") and inner <= tighter | (level if is_left else set())
    return expression if inner and is_tighter else enclosed(expression)


def _outermost_operators(text: str) -> set[str]:
    depth, outline = 0, ""
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        outline += character if depth == 0 else "_"
    words = outline.split()
    # The user's own `a+b` has no spaces to go by.
    is_spaced = len(words) % 2 and all(re.fullmatch(r"-?[\w.\0\1)\]]+", e) for e in words[::2])
    return set(words[1::2]) if is_spaced else {"?"}


def _length(code: str) -> int:
    return len(code.replace(NP, "np").replace(TORCH, "torch"))


def _inlined(code: str, placeholder: str, expression: str) -> str:
    stands_alone = rf"(?:(?<=[(\[])|(?<=, )){re.escape(placeholder)}(?=[,)\]])"
    code = re.sub(stands_alone, lambda _: expression, code)
    return code.replace(placeholder, enclosed(expression))
