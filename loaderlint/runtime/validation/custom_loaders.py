"""Finds the classes and generator functions in a version that may do a `DataLoader`'s job."""

import ast
import contextlib
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from loaderlint.runtime.validation.outline import Outline, Statement
from loaderlint.runtime.validation.version import Version

_LOADER_NAME = re.compile(r"loader|batcher|batches|batch_?(iter|gen)|minibatch", re.IGNORECASE)
_DEFINITION = re.compile(rf"(class|def) \w*({_LOADER_NAME.pattern})".encode(), re.IGNORECASE)
_BATCHING = re.compile(r"batch|loader|^bs$", re.IGNORECASE)
# These make up a training loop, or hand batches between threads.
_OTHER_WORK = {"backward", "Thread", "Queue", "cycle"}
_PLAIN_DECORATORS = {"staticmethod", "classmethod", "dataclass"}


def with_custom_loaders(
    before: Version, after: Version, changed: Collection[str], others: Iterable[str]
) -> list[Version]:
    """Both versions, told what to observe. Of the `others`, few files need to be parsed."""
    paths = {*changed, *filter(_may_define_loader, others)}
    outlines = Outline(paths, before), Outline(paths, after)
    versions = []
    for version, outline, other in zip((before, after), outlines, outlines[::-1], strict=True):
        rows: dict[str, list[int]] = {}
        for each in _definitions(outline, other):
            rows.setdefault(each.path, []).append(each.row)
        sources = {**version.sources, **{path: outline.texts[path] for path in rows}}
        versions.append(replace(version, sources=sources, custom_loaders=rows))
    return versions


def _may_define_loader(path: str) -> bool:
    with contextlib.suppress(OSError):
        text = Path(path).read_bytes()
        return (b"__iter__" in text or b"yield" in text) and bool(_DEFINITION.search(text))
    return False


def _definitions(outline: Outline, other: Outline) -> list[Statement]:
    """Those that are named like a loader, or that deal in batches and differ from `other`'s."""
    unchanged = {ast.dump(each.node) for each in other.statements if each.name}
    found = []
    for each in (each for each in outline.statements if _is_iterable(each)):
        names = {name for part in _whole(each) for name in (*part.mentions, part.name)}
        is_new = ast.dump(each.node) not in unchanged and any(map(_BATCHING.search, names))
        if (is_new or _LOADER_NAME.search(each.name)) and names.isdisjoint(_OTHER_WORK):
            if not _restarts_a_loader(each):
                found.append(each)
    return found


def _is_iterable(statement: Statement) -> bool:
    node = statement.node
    if isinstance(node, ast.ClassDef):
        methods = {each.name for each in statement.children}
        is_torchs = re.search("Sampler|Dataset", " ".join([node.name, *statement.mentions]))
        return "__iter__" in methods and "__getitem__" not in methods and not is_torchs
    if not isinstance(node, ast.FunctionDef) or node.name.startswith("__"):
        return False
    parts = (part for each in statement.runs for part in each.expressions)
    return any(isinstance(part, (ast.Yield, ast.YieldFrom)) for part in parts) and all(
        ast.unparse(each) in _PLAIN_DECORATORS for each in node.decorator_list
    )


def _restarts_a_loader(definition: Statement) -> bool:
    """It only strings another loader's passes together, and that one shows the epochs."""
    parameters = {each.arg for each in definition.expressions if isinstance(each, ast.arg)}
    for loop in (each for each in _whole(definition) if isinstance(each.node, ast.While)):
        for part in ast.walk(loop.node):
            if isinstance(part, (ast.For, ast.YieldFrom)):
                source = ast.unparse(part.iter if isinstance(part, ast.For) else part.value)
                if source in parameters or source.lower().endswith("loader"):
                    return True
    return False


def _whole(statement: Statement) -> Iterator[Statement]:
    yield statement
    for child in statement.children:
        yield from _whole(child)
