"""Builds a fix out of text edits that follow the file's own layout, imports and names."""

import keyword
import re
from collections import Counter
from functools import cached_property

import libcst as cst

from loaderlint.analysis import bindings, library, syntax
from loaderlint.analysis.module import Module
from loaderlint.analysis.tree import PLACES
from loaderlint.engine.finding import Fix
from loaderlint.source.blocks import Block
from loaderlint.source.edits import Edit, Span
from loaderlint.source.imports import Import
from loaderlint.source.masking import words_of

_INDENT_STEP = re.compile(r"^([ \t]*)\S[^\n]*:[ \t]*\n(?:[ \t]*\n)*\1([ \t]+)\S", re.MULTILINE)
_LEADING_LEVELS = re.compile(r"^(?:    )+", re.MULTILINE)


class Patch:
    """Write new code from column 0 with four-space indents; it is refitted to its place."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._document = module.document
        self._text = module.document.text
        self._edits: list[Edit] = []
        self._claims: list[str] = []
        self._new_imports: list[str] = []
        self._helpers: list[str] = []
        self._imports_end = 0
        self._first_use = len(self._text)

    def fix(
        self, message: str, *, safe: bool, resamples: bool = False, corrects_data: bool = False
    ) -> Fix:
        edits = (*self._preamble(), *self._edits)
        return Fix(message, edits, safe, tuple(self._claims), resamples, corrects_data)

    def replace(self, old: cst.CSTNode | Span, text: str) -> None:
        """Replace an expression, or any span, with this very text."""
        start, end = old if isinstance(old, Span) else syntax.span(old)
        self._edits.append(Edit(start, end, text))

    def replace_statement(self, statement: cst.CSTNode, code: str) -> None:
        """Replace a whole statement, compound or not. Its comments move above the new code."""
        start, end = self._lines(statement)
        indent = self.indent_of(statement)
        kept = [
            indent + self._text[c.start : c.end] + "\n" for c in self.comments(Span(start, end))
        ]
        new = "".join(kept) + (self._fitted(code, indent) + "\n" if code else "")
        if end == len(self._text):
            self._edits.append(Edit(start, end, new.removesuffix("\n")))
        elif new:
            self._edits.append(Edit(start, end, new[:-1]))
        else:
            self._edits.append(Edit(start, end + 1, ""))

    def remove_statement(self, statement: cst.CSTNode) -> None:
        siblings = getattr(syntax.parent(syntax.statement_of(statement)), "body", ())
        is_alone = isinstance(siblings, (list, tuple)) and len(siblings) == 1
        self.replace_statement(statement, "pass" if is_alone else "")

    def insert_before(self, statement: cst.CSTNode, code: str) -> None:
        """Insert above the statement that holds this node, and above its comment."""
        start = self._above_comments(self._lines(statement).start)
        self._edits.append(Edit(start, start, self._fitted(code, self.indent_of(statement)) + "\n"))

    def insert_after(self, statement: cst.CSTNode, code: str) -> None:
        end = self._lines(statement).end
        self._edits.append(Edit(end, end, "\n" + self._fitted(code, self.indent_of(statement))))

    def add_argument(self, call: cst.Call, argument: str) -> None:
        """Append `name=value` to a call."""
        if not call.args:
            close = syntax.span(call.rpar[0]).start if call.rpar else 0
            at = self._text.rindex(")", 0, close or syntax.span(call).end)
            self._edits.append(Edit(at, at, argument))
            return
        start = syntax.span(call.args[-1]).start
        end = syntax.span(call.args[-1].value).end
        before = self._text[self._document.line_start(start) : start]
        separator = ", " if before.strip() else f",\n{before}"
        self._edits.append(Edit(end, end, separator + argument))

    def remove_arguments(self, call: cst.Call, removed: list[cst.Arg]) -> None:
        """Remove keyword arguments, each with its comma. Comments stay."""
        kept = [arg for arg in call.args if arg not in removed]
        last_kept = call.args.index(kept[-1]) if kept else -1
        spans = []
        for index, arg in enumerate(call.args):
            if arg in removed and index < last_kept:
                spans.append(Span(syntax.span(arg).start, syntax.span(call.args[index + 1]).start))
        if last_kept < len(call.args) - 1:
            start = syntax.span(kept[-1].value).end if kept else syntax.span(call.args[0]).start
            last = call.args[-1]
            spans.append(Span(start, syntax.span(last.value if kept else last).end))
        if any(map(self.comments, spans)):
            spans = [self._with_leading_space(syntax.span(arg)) for arg in removed]
        self._edits += (Edit(start, end, "") for start, end in spans)

    def fresh_name(self, preferred: str, near: cst.CSTNode | None = None) -> str:
        """A name that is new to the file or, with `near`, to that function or method."""
        is_local = near is not None and syntax.enclosing_function(near) is not None
        taken = PLACES[near].tree.block.words if near and is_local else self._words
        name, number = preferred, 1
        while name in taken or name in self._claims or keyword.iskeyword(name):
            number += 1
            name = f"{preferred}_{number}"
        self._claims.append(name)
        return name

    def library(self, dotted: str, used_at: cst.CSTNode, *, alias: str = "") -> str:
        """How to spell a library module or name at this place, importing it if need be.

        `library("numpy", node, alias="np")` gives `np`, or the name that the file has for NumPy.
        """
        self._note_use(used_at)
        spellings = [
            (each.name + dotted[len(target) :], each)
            for each in self._top_level_imports
            if each.start < self._first_use
            and f"{dotted}.".startswith(f"{(target := library.canonical(each.target))}.")
            and self._is_unshadowed(each.name, used_at)
        ]
        if spellings:
            spelled, statement = min(spellings, key=lambda pair: len(pair[0]))
            self._imports_end = max(self._imports_end, statement.end)
            return spelled
        return self._import(dotted, alias)

    def helper(self, name: str, code: str, used_at: cst.CSTNode) -> str:
        """Define a top-level function or class once in the file, and return its name.

        `code` calls it `name`; if the file uses that name for something else, it gets another.
        """
        self._note_use(used_at)
        code = self._fitted(code, "")
        for number in range(1, len(self._words) + 2):
            chosen = name if number == 1 else f"{name}{'' if name[0].isupper() else '_'}{number}"
            renamed = re.sub(rf"\b{name}\b", chosen, code)
            if chosen not in self._words:
                if renamed not in self._helpers:
                    self._helpers.append(renamed)
                    self._claims.append(chosen)
                break
            if any(self._defines(b, renamed) for b in self._module.definitions.get(chosen, ())):
                break
        return chosen

    def indent_of(self, node: cst.CSTNode) -> str:
        start = syntax.span(syntax.statement_of(node)).start
        before = self._text[self._document.line_start(start) : start]
        return before[: len(before) - len(before.lstrip())]

    def comments(self, span: Span) -> list[Span]:
        return [c for c in self._document.masked.comments if span.start <= c.start < span.end]

    def _defines(self, block: Block, code: str) -> bool:
        """Whether an earlier fix put this code there. A formatter may have been over it since."""
        loose = re.compile(r"""[\s"',()]""")
        is_same = loose.sub("", self._text[block.start : block.end]) == loose.sub("", code)
        return is_same and block.start < self._first_use

    def _note_use(self, node: cst.CSTNode) -> None:
        block = PLACES[node].tree.block
        self._first_use = min(self._first_use, (block.owner or block).start)

    def _import(self, dotted: str, alias: str) -> str:
        package, _, name = dotted.rpartition(".")
        wanted = alias or name
        for statement in self._new_imports:
            if statement.startswith(
                f"from {package} import {name}" if package else f"import {name}"
            ):
                if statement.split()[3 if package else 1] == name:
                    return statement.split()[-1]
        imported = self._module.imports.get(wanted, ())
        is_same_import = bool(imported) and all(each.target == dotted for each in imported)
        is_free = is_same_import and not bindings.global_bindings(self._module, wanted)
        chosen = wanted if is_free else self.fresh_name(wanted)
        statement = f"from {package} import {name}" if package else f"import {name}"
        self._new_imports.append(statement if chosen == name else f"{statement} as {chosen}")
        return chosen

    def _is_unshadowed(self, name: str, at: cst.CSTNode) -> bool:
        scopes = (s for s in syntax.ancestors(at) if type(s) in (*syntax.FUNCTIONS, cst.Module))
        targets = {library.canonical(each.target) for each in self._module.imports[name]}
        return len(targets) == 1 and not any(bindings.bindings_in(s, name) for s in scopes)

    @cached_property
    def _words(self) -> set[str]:
        return words_of(self._document.masked.text)

    @cached_property
    def _top_level_imports(self) -> list[Import]:
        starts = {block.start for block in self._module.blocks if block.is_import}
        listed = self._module.imports.values()
        return [each for same in listed for each in same if each.start in starts]

    @cached_property
    def _indent_step(self) -> str:
        steps = Counter(step for _, step in _INDENT_STEP.findall(self._document.masked.text))
        return steps.most_common(1)[0][0] if steps else "    "

    def _fitted(self, code: str, indent: str) -> str:
        code = _LEADING_LEVELS.sub(lambda run: self._indent_step * (len(run[0]) // 4), code)
        return "\n".join(line and indent + line for line in code.strip("\n").split("\n"))

    def _lines(self, node: cst.CSTNode) -> Span:
        start, end = syntax.span(syntax.statement_of(node))
        return Span(self._document.line_start(start), self._document.line_end(end))

    def _above_comments(self, start: int) -> int:
        """Skip up over the comment that introduces a statement, but not a file's header."""
        floor = self._document.segment_at(start).start
        top = start
        comment_ends = {comment.end for comment in self._document.masked.comments}
        while top > floor and top - 1 in comment_ends:
            above = self._document.line_start(top - 1)
            if not self._text[above:top].lstrip().startswith("#"):
                break
            top = above
        return start if top == 0 else top

    def _with_leading_space(self, span: Span) -> Span:
        before = self._text[self._document.line_start(span.start) : span.start]
        if before.strip():
            return Span(span.start - (len(before) - len(before.rstrip())), span.end)
        rest = self._text[span.end : self._document.line_end(span.end)]
        if rest.strip():
            return Span(span.start, span.end + len(rest) - len(rest.lstrip()))
        return Span(span.start - len(before), span.end + len(rest) + 1)

    def _preamble(self) -> list[Edit]:
        """New imports and helpers go below the file's imports, and above their first use."""
        if not (self._new_imports or self._helpers):
            return []
        earlier = [block for block in self._module.blocks if block.start < self._first_use]
        first_definition = next((b.start for b in earlier if b.name), len(self._text))
        limit = max(first_definition, self._imports_end)
        imports = [block for block in earlier if block.is_import and block.start < limit]
        lines = "\n".join(self._new_imports)
        helpers = "\n\n\n".join(self._helpers)
        if not imports:
            docstring = [b for b in earlier[:1] if re.fullmatch(r'\w?"\s*"', b.text)]
            start = self._above_comments(self._module.blocks[len(docstring)].start)
            return [Edit(start, start, "\n\n\n".join(filter(None, (lines, helpers))) + "\n\n\n")]
        end = self._document.line_end(imports[-1].end)
        new = "\n" + lines if lines else ""
        if helpers:
            rest = self._text[end : self._document.segment_at(end).end]
            blank_lines = len(rest) - len(rest.lstrip("\n")) - 1
            new += "\n\n\n" + helpers + "\n" * (max(2 - blank_lines, 0) if rest.strip() else 0)
        return [Edit(end, end, new)]
