"""Starts the user's program with the probe in it: afresh, or forked from a held copy."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self

from loaderlint.engine.errors import UsageError
from loaderlint.runtime.family import Family
from loaderlint.runtime.probe.plan import PACKAGE, RUN_VARIABLE, SERVE_VARIABLE, Plan
from loaderlint.runtime.program import Program
from loaderlint.runtime.trackers import without_trackers

Output = Literal["captured", "inherited", "stderr"]

_SITECUSTOMIZE = f"""\
import sys

if sys.version_info >= (3, 9):
    import {PACKAGE}.startup

    {PACKAGE}.startup.start()
"""


class Launch(NamedTuple):
    folder: str
    family: Family
    poll: Callable[[], int | None]
    """The exit status, once there is one."""

    @property
    def output_path(self) -> str:
        return os.path.join(self.folder, "output")


class Launcher:
    """On leaving its `with` block, no process or file of any run is left."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._folder = ""
        self._numbers = count()
        self._server: subprocess.Popen[bytes] | None = None
        self._server_family = Family()
        self._preloads: list[str] | None = None

    def __enter__(self) -> Self:
        self._folder = tempfile.mkdtemp(prefix="loaderlint-")
        site = Path(self._folder, "site")
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(__file__).with_name("probe"), site / PACKAGE, ignore=ignored)
        (site / "sitecustomize.py").write_text(_SITECUSTOMIZE, encoding="utf-8")
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_forking()
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def is_forking(self) -> bool:
        return self._server is not None and self._preloads is not None

    def prepare_forking(self) -> None:
        """Have torch imported meanwhile. Only Linux can fork safely after that."""
        if sys.platform == "linux" and self.program.is_python:
            variables = self._trackers_off() | {SERVE_VARIABLE: "1"}
            self._server = self._start(variables, subprocess.PIPE, subprocess.DEVNULL)
            self._server_family.adopt([self._server.pid])

    def begin_forking(self, libraries: Iterable[str]) -> None:
        self._preloads = sorted(libraries)

    def stop_forking(self) -> None:
        server, self._server = self._server, None
        if server:
            self._server_family.end()
            with contextlib.suppress(OSError):
                server.communicate()

    def launch(self, plan: Plan, output: Output = "captured") -> Launch:
        folder = os.path.join(self._folder, str(next(self._numbers)))
        os.mkdir(folder)
        plan.save(folder)
        launch = Launch(folder, Family(), lambda: None)
        if self._server and self.is_forking:
            return launch._replace(poll=self._fork(self._server, launch))
        is_whole_run = plan.batches is None and not plan.is_trial
        variables = {RUN_VARIABLE: folder} | ({} if is_whole_run else self._trackers_off())
        if output == "captured":
            with open(launch.output_path, "ab") as file:
                process = self._start(variables, subprocess.DEVNULL, file)
        else:
            process = self._start(variables, None, 2 if output == "stderr" else None)
        launch.family.adopt([process.pid])
        return launch._replace(poll=process.poll)

    def _fork(self, server: subprocess.Popen[bytes], launch: Launch) -> Callable[[], int | None]:
        status = os.path.join(launch.folder, "status")
        request = {
            "folder": launch.folder,
            "output": launch.output_path,
            "status": status,
            "modules": self._preloads,
        }
        assert server.stdin
        with contextlib.suppress(BrokenPipeError):
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()

        def poll() -> int | None:
            # The status is a link's target, so that it is never seen half written.
            if os.path.islink(status):
                return int(os.readlink(status))
            return None if server.poll() is None else 1

        return poll

    def _start(
        self, variables: dict[str, str], stdin: int | None, output: IO[Any] | int | None
    ) -> subprocess.Popen[bytes]:
        path = filter(None, (os.path.join(self._folder, "site"), os.environ.get("PYTHONPATH")))
        try:
            return subprocess.Popen(
                self.program.argv,
                env=os.environ | variables | {"PYTHONPATH": os.pathsep.join(path)},
                stdin=stdin,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise UsageError(f"{self.program.argv[0]}: {error.strerror}") from error

    def _trackers_off(self) -> dict[str, str]:
        """For runs that are repeated or cut short."""
        scratch = Path(self._folder, "trackers")
        return {
            **without_trackers({}, scratch),
            "MPLBACKEND": "agg",
            "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
            "PYTHONUNBUFFERED": "1",
        }
