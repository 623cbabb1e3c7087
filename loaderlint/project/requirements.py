"""Reads which versions of a library a project's requirement files allow."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from loaderlint.project.discovery import ancestors, is_within
from loaderlint.source.decoding import decode_settings

_FILE_NAME = re.compile(
    r"(?=.*(?:requirements|constraints)).*\.(?:txt|in)|(?=.*(?:env|conda)).*\.ya?ml"
    r"|pyproject\.toml|pixi\.toml|pipfile|setup\.(?:py|cfg)",
    re.IGNORECASE,
)
_INCLUDE = re.compile(r"^[ \t-]*+(?:r|c|requirement|constraint)[ \t=]++(\S+)", re.MULTILINE)
_CONDA_NAMES = {"torch": ("pytorch", "pytorch-cpu", "pytorch-gpu")}
# What may stand before a name: a YAML dash, a key of setup.cfg, a conda channel.
_ENTRY = re.compile(
    r"""[\s'"-]*+(?:\w++ *+= *+(?=[a-z]))?(?:[\w/-]++::)?([\w.-]++)(?:\[[^\]]*+\])?([^#;]*)""",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"(?:^|,)[\s(]*+([<>=!~^]*+)\s*+(\d++(?:\.\d++)*+)(\.?\*)?")
_WHEEL = re.compile(r"([\w.]++)-(\d[\d.]*+)[^/]*\.whl")
_LARGEST_FILE = 1 << 20


def requirement_files(folder: str, root: str) -> dict[str, str]:
    """The text of each file that states requirements, from a folder up to the project's root."""
    pending: list[str] = []
    for above in ancestors(folder):
        pending += (p for p in _listed(above) if _FILE_NAME.fullmatch(os.path.basename(p)))
        pending += (p for p in _listed(os.path.join(above, "requirements")) if p.endswith(".txt"))
        if above == root or not is_within(above, root):
            break
    texts: dict[str, str] = {}
    while pending:
        path = os.path.realpath(pending.pop())
        if path not in texts:
            texts[path] = _read(path)
            included = _INCLUDE.findall(texts[path].replace("\0", ""))
            pending += (os.path.join(os.path.dirname(path), name) for name in included)
    return texts


def allow(files: Mapping[str, str], library: str, version: str) -> bool:
    """False if any of the files holds the library below this version."""
    from packaging.utils import canonicalize_name

    library = canonicalize_name(library)
    names = {library, *_CONDA_NAMES.get(library, ())}
    return not any(
        canonicalize_name(name) in names and _is_capped(constraint, version)
        for path, text in files.items()
        for name, constraint in _entries(path, text)
    )


def _listed(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError:
        return []


def _read(path: str) -> str:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return decode_settings(file.read(_LARGEST_FILE))
    return ""


def _entries(path: str, text: str) -> Iterator[tuple[str, str]]:
    """Each name with its constraint. Conda's and Poetry's notations are not PEP 508."""
    import ast
    import tomllib
    import warnings

    lines: list[str] = []
    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        if path.lower().endswith((".toml", "pipfile")):
            lines = list(_toml_lines(tomllib.loads(text)))
        elif path.endswith(".py"):
            with warnings.catch_warnings(action="ignore"):
                values = (n.value for n in ast.walk(ast.parse(text)) if type(n) is ast.Constant)
            lines = [line for each in values if type(each) is str for line in each.splitlines()]
        else:
            lines = text.splitlines()
    for line in lines:
        if wheel := _WHEEL.match(unquote(line.partition("#")[0]).rpartition("/")[2]):
            yield wheel[1], f"=={wheel[2]}"
        elif entry := _ENTRY.match(line):
            yield entry[1], entry[2]


def _toml_lines(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _toml_lines(inner, key if name in ("version", "url") else name)
    elif isinstance(value, list):
        for inner in value:
            yield from _toml_lines(inner, key)
    elif isinstance(value, str):
        yield from (value, f"{key} {value}")


def _is_capped(constraint: str, version: str) -> bool:
    """Whether it rules out this version and all later ones. Lower bounds do not matter."""
    from packaging.specifiers import Specifier
    from packaging.version import Version

    def caps(operator: str, bound: str, star: str) -> bool:
        if operator not in ("<", "<=", "==", "===", "=", "", "~=", "~", "^"):
            return False
        if operator == "<":
            return Version(bound) <= Version(version)
        release = bound.split(".")
        fixed = {"^": 1 + (release[0] == "0"), "~": 2, "~=": max(len(release) - 1, 1)}
        is_prefix = operator in ("=", *fixed) or star
        prefix = Specifier(f"=={'.'.join(release[: fixed.get(operator)])}.*")
        return Version(bound) < Version(version) and not (is_prefix and version in prefix)

    return all(
        any(caps(*clause) for clause in _CLAUSE.findall(choice))
        for choice in re.split(r"\|+", constraint)
    )
