"""Turns what the user typed into the command to run."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple

from loaderlint.engine.errors import UsageError
from loaderlint.runtime.notebook_rows import remember
from loaderlint.runtime.notebook_source import runnable_text
from loaderlint.runtime.probe.plan import PACKAGE
from loaderlint.runtime.redaction import Secrets
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError

_FUNCTION = re.compile(r"(?P<module>.+\.py|[\w.]+):\w+")
_PYTHON = re.compile(r"python[\d.]*t?(\.exe)?")
_INTERPRETER = re.compile(rf"{_PYTHON.pattern}|torchrun")


class Program(NamedTuple):
    argv: tuple[str, ...]
    typed: tuple[str, ...]
    """As the user gave it, but with its secrets hidden."""
    is_function: bool = False
    """It draws batches for ever, and does nothing with them."""
    device: str | None = None
    notebook: Document | None = None

    @property
    def sources(self) -> dict[str, str]:
        """By real path, the text that must run in place of a file that is not Python."""
        notebook = self.notebook
        return {os.path.realpath(notebook.path): runnable_text(notebook)} if notebook else {}

    @property
    def secrets(self) -> Secrets:
        return Secrets(self.argv, os.environ)

    @property
    def is_python(self) -> bool:
        """Its first process is an interpreter that can be held, and forked for each run."""
        return bool(_INTERPRETER.fullmatch(os.path.basename(self.argv[0])))


def parse_program(
    words: Sequence[str],
    *,
    python: str | None = None,
    batch_size: int | None = None,
    device: str | None = None,
) -> Program:
    if not words:
        raise UsageError("name the program to run, as in `-- python train.py ARGS`")
    first = words[0]
    typed = tuple(map(Secrets(words, os.environ).hide, words))
    if function := _FUNCTION.fullmatch(first):
        if words[1:]:
            raise UsageError(f"{first} is called without arguments; put options before it")
        if function["module"].endswith(".py"):
            _require_file(function["module"])
        driver = (_interpreter(python), "-m", f"{PACKAGE}.drive", first, str(batch_size or 64))
        return Program(driver, (first,), is_function=True, device=device)
    if batch_size or device:
        raise UsageError(
            "--batch-size and --device are for a function, as in pkg.data:make_dataset"
        )
    if first.lower().endswith(".ipynb"):
        notebook = _read_notebook(first)
        runner = (_interpreter(python), "-m", f"{PACKAGE}.notebook", notebook.path, *words[1:])
        return Program(runner, typed, notebook=notebook)
    if first.endswith(".py"):
        _require_file(first)
        return Program((_interpreter(python), *words), typed)
    if python:
        return Program((_in_environment_of(python, first, typed[0]), *words[1:]), typed)
    if "=" in first and not shutil.which(first):
        raise UsageError(f"{typed[0]}: there is no such command. To set a variable, use `env`")
    return Program((_executable(first), *words[1:]), typed)


def _require_file(path: str) -> None:
    if not os.path.isfile(path):
        raise UsageError(f"{path}: there is no such file")


def _read_notebook(path: str) -> Document:
    _require_file(path)
    try:
        notebook = Document.read(os.path.abspath(path))
    except UnreadableError as error:
        raise UsageError(f"{path}: {error}") from error
    if not notebook.segments:
        raise UsageError(f"{path}: the notebook has no Python cell")
    remember(notebook)
    return notebook


def _in_environment_of(python: str, command: str, typed: str) -> str:
    """That interpreter in place of `python`, or the `torchrun` that is installed beside it."""
    interpreter = _executable(python)
    if _PYTHON.fullmatch(os.path.basename(command)):
        return interpreter
    if beside := shutil.which(os.path.basename(command), path=os.path.dirname(interpreter)):
        return beside
    raise UsageError(
        f"--python has no say in which interpreter `{typed}` starts: activate that environment"
    )


def _interpreter(given: str | None) -> str:
    """loaderlint may have an environment of its own, without the user's torch."""
    if given:
        return _executable(given)
    if find_spec("torch"):
        return sys.executable
    return shutil.which("python") or shutil.which("python3") or sys.executable


def _executable(name: str) -> str:
    found = shutil.which(name) or shutil.which(name, path=os.path.dirname(sys.executable))
    if not found:
        raise UsageError(f"{name}: there is no such command, or it is not executable")
    return found
