"""Starts the user's program with the probe in it: afresh, or forked from a held copy."""

import json
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

from loaderlint.engine.errors import UsageError
from loaderlint.runtime import protection
from loaderlint.runtime.family import Family
from loaderlint.runtime.keeper import Command, Keeper, KeeperProcess, remove_tree
from loaderlint.runtime.probe.isolation.settings import ISOLATION_VARIABLE, Isolation, Protection
from loaderlint.runtime.probe.plan import RUN_VARIABLE, SERVE_VARIABLE, Plan
from loaderlint.runtime.program import Program
from loaderlint.runtime.protection import Policy
from loaderlint.runtime.scratch import Scratch, confined
from loaderlint.runtime.trackers import without_trackers
from loaderlint.runtime.wording import size

Output = Literal["captured", "inherited", "stderr"]

_BEST_PROTECTION = Policy()
_LARGE_SET_UP = 64 << 20
_FORKED_FILES = ("output", "leader", "status")
# Compilers write these natively. An entry is named by its content, so runs can share them.
_COMPILER_CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR")


class Launch(NamedTuple):
    folder: str
    pid: int | None
    """None if it is forked."""

    @property
    def output_path(self) -> str:
        return os.path.join(self.folder, "output")

    @property
    def leader(self) -> int | None:
        """The first process, which leads the run's process group. None until it has started."""
        return self.pid or self.noted("leader")

    def noted(self, name: str) -> int | None:
        """A number from the fork server. It is a link's target, so is never seen half written."""
        path = os.path.join(self.folder, name)
        return int(os.readlink(path)) if os.path.islink(path) else None


class Launcher:
    """Runs one at a time. On leaving its `with` block, no process or file of any run is left."""

    def __init__(
        self,
        program: Program,
        policy: Policy | None = _BEST_PROTECTION,
        warn: Callable[[str], None] = lambda message: None,
    ) -> None:
        """With no policy, a run is the user's own: it keeps its outputs, and trackers stay on."""
        self.program = program
        self.warn = warn
        self.isolation: Isolation | None = None
        self._policy = policy
        self._has_drawn = self._wants_server = False
        self._server: int | None = None
        self._preloads: list[str] | None = None
        self._family = Family()
        """The current run's processes, in case the keeper is killed."""

    def __enter__(self) -> Self:
        self._keeper = KeeperProcess()
        try:
            self.scratch = Scratch(self._keeper)
            if self._policy:
                self.isolation = protection.choose(
                    self._policy, self.scratch.path, self.program.argv, self.scratch.try_out
                )
        except BaseException:
            self._keeper.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._keeper.close()

    @property
    def protection(self) -> Protection | None:
        return self.isolation.protection if self.isolation else None

    @property
    def is_forking(self) -> bool:
        return self._server is not None and self._preloads is not None

    def prepare_forking(self) -> None:
        """Have torch imported during the next run. Only Linux can fork safely after that."""
        self._wants_server = sys.platform == "linux" and self.program.is_python

    def begin_forking(self, libraries: Iterable[str]) -> None:
        self._preloads = sorted(libraries)

    def pause_forking(self) -> None:
        self._preloads = None

    def stop_forking(self) -> None:
        self._wants_server, self._server = False, None
        self._keeper.ask(Keeper.stop_server)

    def launch(self, plan: Plan, output: Output = "captured") -> Launch:
        launch = Launch(self.scratch.new_run(), None)
        self._family = Family()
        replace(plan, sources={**self.program.sources, **plan.sources}).save(launch.folder)
        variables = self.scratch.prepare_layer(self.isolation, plan.files) if self.isolation else {}
        if self.is_forking:
            paths = {name: os.path.join(launch.folder, name) for name in _FORKED_FILES}
            request = {"folder": launch.folder, "modules": self._preloads, "variables": variables}
            self._keeper.ask(Keeper.tell_server, json.dumps(request | paths).encode() + b"\n")
            return launch
        outputs: dict[Output, str | int] = {"captured": launch.output_path, "stderr": 2}
        command = Command(
            confined(self.program.argv, self.isolation),
            self._environment() | variables | {RUN_VARIABLE: launch.folder},
            self.isolation,
            outputs.get(output),
        )
        pid = self._keeper.ask(Keeper.start, command)
        self._family.adopt([pid])
        return launch._replace(pid=pid)

    def poll(self, launch: Launch) -> int | None:
        """The run's exit status, once there is one."""
        if launch.pid:
            return self._keeper.ask(Keeper.poll, launch.pid)
        has_server = self._server and self._keeper.ask(Keeper.poll, self._server) is None
        status = launch.noted("status")
        return status if has_server or status is not None else 1

    def adopt(self, launch: Launch, probed: Iterable[int], workers: Iterable[int]) -> None:
        """Take note of the run's processes: those with the probe in them, and their workers."""
        pids = set(probed)
        members = [*pids, *workers, *filter(None, [launch.leader])]
        self._family.adopt(members)
        self._keeper.ask(Keeper.adopt, members)
        # The server is not protected, so it waits for proof that the probe will hold it back.
        if self._wants_server and launch.pid in pids:
            self._wants_server = False
            command = Command(self.program.argv, self._environment() | {SERVE_VARIABLE: "1"}, None)
            self._server = self._keeper.ask(Keeper.start_server, command)

    def note_first_batch(self) -> None:
        """Warn, once, if every run will repeat a download or rebuild a cache."""
        if self.isolation and not self._has_drawn:
            self._has_drawn = True
            if (written := self.scratch.written_bytes(self.isolation)) > _LARGE_SET_UP:
                self.warn(
                    f"The program wrote {size(written)} by its first batch. If that is a download"
                    " or a cache, run it once yourself: each run here starts without it."
                )

    def alive(self) -> list[int]:
        """The program's processes, with parents before their children."""
        return self._keeper.ask(Keeper.alive)

    def end(self, launch: Launch) -> None:
        """End the run's processes, and discard what it wrote."""
        if not launch.leader:
            # It is yet to be forked, and must not start once its folders are gone.
            self.stop_forking()
        try:
            self._keeper.ask(Keeper.end_run)
        except UsageError:
            self._family.end()
            raise
        remove_tree(launch.folder)
        if self.isolation:
            remove_tree(self.isolation.layer)

    def _environment(self) -> dict[str, str]:
        environment = dict(os.environ)
        if isolation := self.isolation:
            environment = without_trackers(environment, Path(isolation.layer, "trackers"))
            environment.setdefault("PYTHONHASHSEED", "0")
            environment.update(MPLBACKEND="agg", PYTHONUNBUFFERED="1")
            environment[ISOLATION_VARIABLE] = isolation.dumps()
            is_guarded = isolation.protection is Protection.SANDBOX
            for name in _COMPILER_CACHES if is_guarded else _COMPILER_CACHES[:1]:
                environment[name] = os.path.join(self.scratch.path, name.lower())
        path = filter(None, (self.scratch.site, environment.get("PYTHONPATH")))
        return environment | {"PYTHONPATH": os.pathsep.join(path)}
