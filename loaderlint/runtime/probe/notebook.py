"""The program behind `train.ipynb`: run its cells from top to bottom, as a kernel would."""

from __future__ import annotations

import inspect
import json
import linecache
import os
import re
import sys
import traceback
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import ModuleType

from . import frames
from .magics import Shell
from .plan import CELLS_COMMENT


def main(path: str, *arguments: str) -> None:
    # The plan has the notebook as Python, so the probe answers this in place of the file.
    code = SourceFileLoader("__main__", path).get_code("__main__")
    assert code is not None
    os.chdir(os.path.dirname(path))
    # With an empty entry, imports follow `%cd`.
    sys.path[0], sys.argv[:] = "", [path, *arguments]
    # A kernel's figures open no window.
    os.environ.setdefault("MPLBACKEND", "agg")
    module = sys.modules["__main__"] = ModuleType("__main__")
    shell = Shell(vars(module))
    vars(module).update(get_ipython=lambda: shell, display=lambda *shown, **_: print(*shown))
    try:
        outcome = eval(code, vars(module))
        if code.co_flags & inspect.CO_COROUTINE:
            import_module("asyncio").run(outcome)
    except Exception as error:
        sys.last_value = error
        _print_by_cell(error, path)
        sys.exit(1)


def _print_by_cell(error: Exception, path: str) -> None:
    first_rows = json.loads(linecache.getlines(path)[-1][len(CELLS_COMMENT) :])
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [e for e in report.stack if not e.filename.startswith(frames.PROBE_FOLDER)]

    def by_cell(found: re.Match[str]) -> str:
        row = int(found[1])
        first, cell = max(each for each in first_rows if each[0] <= row)
        return f'{path}", cell {cell}, line {row - first + 1}'

    text = "".join(report.format())
    sys.stderr.write(re.sub(re.escape(path) + r'", line (\d+)', by_cell, text))


if __name__ == "__main__":
    main(*sys.argv[1:])
