"""Runs patched text under a file's own name, by every route that Python has to a source file."""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import runpy
import sys
import traceback
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from . import custom_loaders, frames, marks, rounds
from .isolation.settings import Isolation
from .journal import Journal
from .plan import Plan


class Patcher:
    def __init__(self, plan: Plan, journal: Journal, isolation: Isolation | None) -> None:
        self._plan = plan
        self._mirror = isolation.mirror if isolation else ""
        self._named = isolation.as_named if isolation else str
        self._journal = journal
        self._fired: set[str] = set()

    def install(self) -> None:
        get_code = SourceFileLoader.get_code

        def get_patched_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            return self._code(loader.path) or get_code(loader, name)

        def compile_patched(source: Any, filename: str, *rest: Any, **options: Any) -> Any:
            return self._code(filename) or compile(source, filename, *rest, **options)

        setattr(builtins, marks.MARK_FUNCTION, self._mark)
        setattr(builtins, rounds.LOOP_FUNCTION, rounds.PROGRESS.abridged)
        setattr(builtins, rounds.DUE_FUNCTION, rounds.PROGRESS.is_due)
        setattr(builtins, custom_loaders.DECORATOR, custom_loaders.HOOKS.decorate)
        # Imports and `-m`. No bytecode is read or written for a patched file.
        setattr(SourceFileLoader, "get_code", get_patched_code)  # noqa: B010
        # Spawned workers, which run the main file again through `runpy.run_path`.
        vars(runpy)["compile"] = compile_patched
        if self._plan.is_trial:
            sys.addaudithook(self._run_main_file)
        elif os.path.isfile(sys.argv[0]):
            self._note(sys.argv[0])

    def _note(self, filename: str) -> None:
        if frames.is_users(filename):
            self._journal.write("file", path=frames.absolute(filename))

    def _code(self, filename: str) -> CodeType | None:
        if not frames.is_users(filename):
            return None
        self._note(filename)
        path = os.path.realpath(filename).removeprefix(self._mirror)
        source = self._plan.sources.get(path)
        if source is None:
            return None
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        tree = ast.parse(source, filename)
        for name, (row, changed) in self._plan.watches.get(path, {}).items():
            planted = marks.plant(tree, name, row, set(changed))
            self._journal.write("planted", name=name, marks=planted)
        custom_loaders.plant(tree, self._plan.custom_loaders.get(path, ()))
        if self._plan.tour:
            rounds.plant(tree, self._plan.tour.loops.get(path, ()))
            rounds.hasten(tree, self._plan.tour.periodic.get(path, ()))
        flags = 0
        if filename.lower().endswith(".ipynb"):
            # Any cell may await, or import from `__future__`.
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            tree.body.sort(key=lambda statement: getattr(statement, "module", "") != "__future__")
        code: CodeType = compile(tree, filename, "exec", flags, dont_inherit=True)
        return code

    def _mark(self, mark: str) -> None:
        if mark not in self._fired:
            self._fired.add(mark)
            self._journal.write("fired", mark=mark)

    def _run_main_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        """`python train.py` reads the file in C. This event is the only way in."""
        if event != "cpython.run_file" or not frames.is_users(arguments[0]):
            return
        filename = arguments[0]
        namespace = vars(sys.modules["__main__"])
        loader = SourceFileLoader("__main__", filename)
        namespace.update(__file__=self._named(filename), __cached__=None, __loader__=loader)
        try:
            # An unpatched file goes the same way, so that both sides of a comparison do.
            code = self._code(filename) or loader.source_to_code(
                loader.get_data(filename), filename
            )
            exec(code, namespace)
        except Exception as error:
            sys.last_value = error
            trace = error.__traceback__
            while trace and not frames.is_users(trace.tb_frame.f_code.co_filename):
                trace = trace.tb_next
            # Python's own hook would quote the file on disk, not the text that ran.
            is_default = sys.excepthook is sys.__excepthook__
            show: Any = traceback.print_exception if is_default else sys.excepthook
            show(type(error), error.with_traceback(trace), trace)
            raise SystemExit(1) from None
        raise SystemExit(0)
