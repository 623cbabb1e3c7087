"""The findings that a project has accepted for now, known by their code and not their line."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from loaderlint.engine.errors import UsageError, require_version
from loaderlint.engine.finding import Finding
from loaderlint.project.discovery import display_path
from loaderlint.project.index import digest_of
from loaderlint.source.blocks import Block, outline
from loaderlint.source.decoding import decode_settings
from loaderlint.source.document import Document
from loaderlint.source.edits import Edit, Span, splice
from loaderlint.source.errors import UnwritableError
from loaderlint.source.writing import write_atomically

FORMAT_VERSION = 1

_DECIMAL = re.compile(r"(?<![\w.])(?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[+-]?\d+)?")
_LAYOUT = re.compile(r"""\bu(?=["'])|[\s\\"'(),;]""")


class Entry(NamedTuple):
    """One accepted finding."""

    code: str
    scope: str
    """The top-level function or class, and the method."""
    source: str
    statement: str
    message: str


# From the surest likeness to the loosest, so that of two copies the new one is left over.
_LIKENESSES: tuple[Callable[[Entry], Hashable], ...] = (
    lambda entry: (essence(entry.source), essence(entry.statement), entry.scope),
    lambda entry: (essence(entry.source), entry.scope),
    lambda entry: (essence(entry.source), essence(entry.statement)),
    lambda entry: essence(entry.source),
    lambda entry: (entry.message, entry.scope),
)


def essence(code: str) -> str:
    """What is left of some code without all that a formatter may change."""
    return _LAYOUT.sub("", _DECIMAL.sub(lambda number: repr(float(number[0])), code.lower()))


class Baseline:
    """Read when first needed. It names files from its own folder, so it holds in any checkout."""

    def __init__(self, path: str, *, may_be_missing: bool = False) -> None:
        self._path = path
        self._may_be_missing = may_be_missing
        self._folder = os.path.realpath(os.path.dirname(path))

    @cached_property
    def digest(self) -> str:
        """Changes whenever the entries do."""
        return digest_of(json.dumps([self._folder, self._files]).encode())

    @cached_property
    def _files(self) -> dict[str, list[Entry]]:
        shown = display_path(self._path)
        try:
            with open(self._path, "rb") as file:
                text = decode_settings(file.read())
        except FileNotFoundError:
            text = ""
        except OSError as error:
            raise UsageError(f"{shown}: {error.strerror}") from error
        if text.strip():
            return _files_in(_json(text, shown), shown)
        if self._may_be_missing:
            return {}
        raise UsageError(
            f"{shown}: the baseline is missing or empty."
            f" `loaderlint check --write-baseline {shown}` writes one."
        )

    def _entries(self, path: str) -> list[Entry]:
        return self._files.get(self._name(path), [])

    def new_among(self, findings: list[Finding], document: Document | None) -> list[Finding]:
        """One file's findings, less one for each entry."""
        known = self._entries(findings[0].location.path) if self._files and findings else []
        if not known:
            return findings
        new = dict(enumerate(entries_for(findings, document)))
        for likeness in _LIKENESSES:
            waiting = defaultdict(list)
            for entry in known:
                waiting[entry.code, likeness(entry)].append(entry)
            for number, entry in list(new.items()):
                if alike := waiting[entry.code, likeness(entry)]:
                    alike.pop()
                    del new[number]
            known = [entry for alike in waiting.values() for entry in alike]
        return [findings[number] for number in new]

    def replace(self, path: str, codes: Collection[str], entries: Sequence[Entry]) -> None:
        """Put these in place of a file's entries for the rules that ran."""
        kept = [entry for entry in self._entries(path) if entry.code not in codes]
        self._files[self._name(path)] = [*kept, *entries]

    def write(self) -> None:
        """Sorted and without line numbers, so that it changes only when the findings do."""
        files = {
            name: [entry._asdict() for entry in sorted(entries)]
            for name, entries in sorted(self._files.items())
            if entries and os.path.exists(os.path.join(self._folder, name))
        }
        text = json.dumps({"version": FORMAT_VERSION, "files": files}, indent=2) + "\n"
        try:
            write_atomically(self._path, text.encode())
        except UnwritableError as error:
            raise UsageError(f"{display_path(self._path)}: not written: {error}") from error

    def _name(self, path: str) -> str:
        folder, name = os.path.split(path)
        real = os.path.join(os.path.realpath(folder), name)
        try:
            return os.path.relpath(real, self._folder).replace(os.sep, "/")
        except ValueError:  # It is on another drive.
            return real


def entries_for(findings: Sequence[Finding], document: Document | None) -> list[Entry]:
    """Without a document, the findings are about a file that cannot be read."""
    if document is None:
        return [Entry(finding.code, "", "", "", finding.message) for finding in findings]
    blocks = outline(document)
    entries = []
    for finding in findings:
        (start, end), statement = finding.location.span, finding.statement
        # Of a reported loop only the header counts: its body may change freely.
        source = _one_line(document, Span(start, min(end, statement.end)))
        scope = ".".join(_names_around(blocks, start))
        entries.append(
            Entry(finding.code, scope, source, _one_line(document, statement), finding.message)
        )
    return entries


def _names_around(blocks: Sequence[Block], offset: int) -> list[str]:
    for block in blocks:
        if block.name and block.start <= offset < block.end:
            return [block.name, *_names_around(block.members, offset)]
    return []


def _one_line(document: Document, span: Span) -> str:
    """The text without its comments, unless it is one."""
    comments = [
        Edit(start - span.start, end - span.start, "")
        for start, end in document.comments
        if span.start < start < span.end
    ]
    return " ".join(splice(document.text[span.start : span.end], comments).split())


def _json(text: str, shown: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"it is not a baseline, or a damaged one: it is not valid JSON: {error}"
        if re.search("^<{7} ", text, re.MULTILINE):
            cause = "it has a merge conflict. Resolve it, or delete it and write it again."
        raise UsageError(f"{shown}: {cause}") from error


def _files_in(content: Any, shown: str) -> dict[str, list[Entry]]:
    if not isinstance(content, dict) or "version" not in content:
        raise UsageError(f"{shown}: it is not a baseline: it has no `version`")
    require_version(content["version"], FORMAT_VERSION, shown, "baselines")
    if not isinstance(files := content.get("files"), dict):
        raise UsageError(f"{shown}: it is not a baseline: it has no table of `files`")
    for name, rows in files.items():
        if not isinstance(rows, list) or not all(map(_is_entry, rows)):
            fields = ", ".join(Entry._fields)
            raise UsageError(f"{shown}: `{name}` must list entries with the strings {fields}")
    return {
        name: [Entry(*(row[field] for field in Entry._fields)) for row in rows]
        for name, rows in files.items()
    }


def _is_entry(row: object) -> bool:
    return isinstance(row, Mapping) and all(isinstance(row.get(f), str) for f in Entry._fields)
