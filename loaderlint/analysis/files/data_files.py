"""The files on disk that a path expression names."""

from __future__ import annotations

import os
from itertools import islice, product
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.files import reads
from loaderlint.analysis.files.reads import Read
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind, Value
from loaderlint.analysis.syntax import module_of

_JOINS = frozenset({"os.path.join", "pathlib.Path", "pathlib.PurePath"})
_SAME_PATH = frozenset({"str", "os.fspath", "os.path.abspath", "os.path.realpath"})
_SAME_PATH_METHODS = frozenset({".resolve", ".absolute", ".as_posix", ".open"})
_MOST_SPELLINGS = 8
_DEEPEST = 8
_LONGEST_PATH = 4096
UNKNOWN_PART = "\0"


class DataFile(NamedTuple):
    """A file that a path expression may name."""

    spelled: str
    """With `UNKNOWN_PART` for whatever the source does not show."""
    path: str = ""
    """Where it was found, if it was."""
    size: int | None = None

    @property
    def suffix(self) -> str:
        """The extension with its dot, if the source shows it."""
        return os.path.splitext(self.spelled.rpartition(UNKNOWN_PART)[2].rjust(9, "_"))[1]

    def starts_with(self, magic: bytes) -> bool:
        """Whether the file exists and begins with these bytes."""
        try:
            with open(self.path, "rb") as file:
                return file.read(len(magic)) == magic
        except OSError:
            return False


class DataFiles:
    """Evaluates path expressions, and looks for the files on disk."""

    def __init__(self, values: Inference) -> None:
        self._values = values
        self._project = values.project
        self._spelled: dict[tuple[cst.CSTNode, Frame | None, int], list[str]] = {}

    def named_by(self, path: cst.CSTNode, frame: Frame | None, near: cst.CSTNode) -> list[DataFile]:
        """Each file that a path or open file may be: beside the code `near`, else at the root."""
        folders = (os.path.dirname(module_of(near).path), self._project.root)
        return [self._found(each, folders) for each in self._spellings(path, frame, 0)]

    def read_by(self, call: cst.Call, frame: Frame | None = None) -> Read | None:
        """What this library call opens, reads or decodes. Project helpers are not entered."""
        return reads.read_by(call, frame, self._values)

    def archive_of(self, node: cst.Subscript, frame: Frame | None) -> cst.Call | None:
        """The call that opened an archive, such as an `.npz`, if this takes a member of it."""
        key, values = syntax.single_index(node), self._values
        if key is None or type(key) is cst.Integer:
            return None
        for archive in values.of(node.value, frame):
            reader = archive.model.reads
            if reader and reader.archive and archive.call and archive.call.args:
                path = archive.call.args[0].value
                files = self.named_by(path, archive.frame, node)
                suffixes = {each.suffix for each in files}
                is_named = values.of(key, frame).seems(Kind.STRING)
                is_plain = any(f".{each}" in suffixes for each in archive.model.formats.split())
                if reader.archive in suffixes or (is_named and not is_plain):
                    return archive.call
        return None

    def _found(self, spelled: str, folders: tuple[str, str]) -> DataFile:
        for folder in folders if UNKNOWN_PART not in spelled else ():
            path = os.path.join(folder, spelled)
            if (size := self._project.file_size(path)) is not None:
                return DataFile(spelled, path, size)
        return DataFile(spelled)

    def _spellings(self, node: cst.CSTNode, frame: Frame | None, depth: int) -> list[str]:
        key = (node, frame, depth)
        if key not in self._spelled:
            self._spelled[key] = [_bounded(each) for each in self._spell(node, frame, depth)]
        return self._spelled[key]

    def _spell(self, node: cst.CSTNode, frame: Frame | None, depth: int) -> list[str]:
        if depth > _DEEPEST:
            return [UNKNOWN_PART]
        if syntax.dotted(node) == "__file__":
            return [module_of(node).path]
        if type(node) is cst.BinaryOperation and isinstance(node.operator, (cst.Add, cst.Divide)):
            between = "" if isinstance(node.operator, cst.Add) else "/"
            return self._joined([node.left, node.right], between, frame, depth)
        if type(node) is cst.FormattedString:
            parts = [getattr(part, "expression", part) for part in node.parts]
            return self._joined(parts, "", frame, depth)
        if type(node) is cst.FormattedStringText:
            return [node.value]
        if type(node) is cst.Call and self._values.library_name(node) == "os.path.join":
            return self._joined([arg.value for arg in node.args], "/", frame, depth)
        found = (each for each in self._values.of(node, frame) if each.kind is not Kind.NONE)
        spelled = (text for each in found for text in self._of_value(each, node, depth + 1))
        return list(dict.fromkeys(spelled))[:_MOST_SPELLINGS] or [UNKNOWN_PART]

    def _of_value(self, value: Value, asked: cst.CSTNode, depth: int) -> list[str]:
        node, frame = value.node, value.frame
        given = syntax.positional(value.call) if value.call else []
        if value.literal is not None:
            return [str(value.literal)]
        if value.name in _JOINS and given:
            return self._joined(list(given), "/", frame, depth)
        if value.name == "os.path.dirname" and given:
            return [_folder_of(each) for each in self._spellings(given[0], frame, depth)]
        if value.source and value.name == ".parent":
            return [_folder_of(each) for each in self._of_value(value.source, asked, depth)]
        if value.source and (value.name in _SAME_PATH_METHODS or value.source.kind is Kind.STORE):
            return self._of_value(value.source, asked, depth)
        if given and (value.name in _SAME_PATH or value.kind in (Kind.FILE, Kind.STORE)):
            return self._spellings(given[0], frame, depth)
        if type(node) is cst.BinaryOperation and isinstance(node.operator, cst.Modulo):
            return [_ending(each, "%") for each in self._spellings(node.left, frame, depth)]
        if value.source and value.name == ".format":
            return [_ending(each, "}") for each in self._of_value(value.source, asked, depth)]
        if node and node is not asked and type(node) is not cst.Call:
            return self._spellings(node, frame, depth)
        if value.name == "os.path.join" and node:
            return self._spellings(node, frame, depth)
        return [UNKNOWN_PART]

    def _joined(
        self, parts: list[cst.CSTNode], between: str, frame: Frame | None, depth: int
    ) -> list[str]:
        choices = product(*(self._spellings(part, frame, depth + 1) for part in parts))
        return [between.join(each) for each in islice(choices, _MOST_SPELLINGS)]


def _bounded(path: str) -> str:
    """Of what is too long to be a path, only the ending means anything."""
    return path if len(path) <= _LONGEST_PATH else UNKNOWN_PART + path[-_LONGEST_PATH // 2 :]


def _folder_of(path: str) -> str:
    return UNKNOWN_PART if UNKNOWN_PART in path else os.path.dirname(path) or "."


def _ending(template: str, placeholder: str) -> str:
    return UNKNOWN_PART + template.rpartition(placeholder)[2]
