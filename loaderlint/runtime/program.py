"""Turns what the user typed into the command to run."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple

from loaderlint.engine.errors import UsageError
from loaderlint.runtime.probe.plan import PACKAGE
from loaderlint.runtime.redaction import Secrets

_FUNCTION = re.compile(r"(?P<module>.+\.py|[\w.]+):\w+")
_INTERPRETER = re.compile(r"python[\d.]*t?(\.exe)?|torchrun")


class Program(NamedTuple):
    argv: tuple[str, ...]
    typed: tuple[str, ...]
    """As the user gave it, but with its secrets hidden."""
    is_function: bool = False
    """It draws batches for ever, and does nothing with them."""
    device: str | None = None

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
    if first.endswith(".ipynb"):
        raise UsageError(f"{first}: export the notebook first: jupyter nbconvert --to script")
    if first.endswith(".py"):
        _require_file(first)
        return Program((_interpreter(python), *words), typed)
    if python:
        raise UsageError(f"--python is for a script or a function; `{typed[0]}` is a command")
    if "=" in first and not shutil.which(first):
        raise UsageError(f"{typed[0]}: there is no such command. To set a variable, use `env`")
    return Program((_executable(first), *words[1:]), typed)


def _require_file(path: str) -> None:
    if not os.path.isfile(path):
        raise UsageError(f"{path}: there is no such file")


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
