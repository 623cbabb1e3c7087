"""The scratch folder of a measurement: the probe, each run's journals, and its diverted writes."""

import contextlib
import json
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path

from loaderlint.engine.errors import UsageError
from loaderlint.runtime.keeper import Command, Keeper, KeeperProcess, remove_tree
from loaderlint.runtime.probe.isolation.entering import CANNOT_ISOLATE
from loaderlint.runtime.probe.isolation.overlay import SHARED_MEMORY, is_within
from loaderlint.runtime.probe.isolation.sandbox import seatbelt_command
from loaderlint.runtime.probe.isolation.settings import Isolation, Protection
from loaderlint.runtime.probe.plan import PACKAGE

_SITECUSTOMIZE = f"""\
import sys

if sys.version_info >= (3, 9):
    import {PACKAGE}.startup

    {PACKAGE}.startup.start()
"""
_COMMAND = f"""\
import sys
sys.path.append(sys.argv.pop(1))
from {PACKAGE}.isolation.commands import main
main()
"""
# It runs without the probe, so only the kernel stands between it and the folder `kept`.
_DESTRUCTIVE = """\
import os, shutil, sys
kept, is_overlay = sys.argv[1], sys.argv[2] == "overlay"
open(os.path.join(sys.argv[3], "journal"), "w").close()
try:
    open(os.path.join(kept, "file"), "w").close()
    shutil.rmtree(kept)
    os.mkdir(kept)
    assert not os.listdir(kept)
except PermissionError:
    assert not is_overlay
"""
_TRY_OUT_SECONDS = 30.0
# A socket's whole path has about 100 bytes, and torch makes its own in the temporary folder.
_LONGEST_TEMPORARY_FOLDER = 60
_LEAST_FREE_BYTES = 1 << 30


class Scratch:
    def __init__(self, keeper: KeeperProcess) -> None:
        self._keeper = keeper
        self._numbers = count()
        self._temporary = ""
        try:
            # A path with a colon cannot be put in PYTHONPATH.
            is_usable = os.pathsep not in os.path.realpath(tempfile.gettempdir())
            self._root = keeper.make_folder(None if is_usable else "/tmp")
            self.path = os.path.join(self._root, "runs")
            """All that a protected run can really write to."""
            self.site = os.path.join(self.path, "site")
            """The folder with the probe, for `PYTHONPATH`."""
            self.values = os.path.join(self.path, "values")
            """Where tours keep the values of their batches."""
            ignored = shutil.ignore_patterns("__pycache__")
            probe = Path(__file__).with_name("probe")
            shutil.copytree(probe, Path(self.site, PACKAGE), ignore=ignored)
            os.mkdir(self.values)
            Path(self.site, "sitecustomize.py").write_text(_SITECUSTOMIZE, encoding="utf-8")
        except OSError as error:
            raise UsageError(f"no scratch folder could be made: {error}. Set TMPDIR") from error
        self._least_free = min(_LEAST_FREE_BYTES, shutil.disk_usage(self.path).free // 2)

    def new_run(self) -> str:
        folder = os.path.join(self.path, str(next(self._numbers)))
        os.mkdir(folder)
        return folder

    def new_private_folder(self) -> str:
        """One that runs can read and not change."""
        return tempfile.mkdtemp(dir=self._root)

    def prepare_layer(
        self, isolation: Isolation, files: Mapping[str, str | None]
    ) -> dict[str, str]:
        """Make the place for one run's writes and `Plan.files`. Returns the variables it needs."""
        os.mkdir(isolation.layer)
        Path(isolation.start).touch()
        if not isolation.is_mirrored:
            Path(isolation.replacements).write_text(json.dumps(files), encoding="utf-8")
            return {}
        # Only POSIX has what this imports.
        from loaderlint.runtime.probe.isolation.mirror import Mirror

        temporary = os.path.realpath(tempfile.gettempdir())
        try:
            Mirror(isolation).prepare(temporary, files)
        except OSError as error:
            raise UsageError(f"a run's view of the files could not be made: {error}") from error
        if isolation.protection is Protection.NONE:
            return {}
        return {
            "TMPDIR": self._shortened(isolation.mirror + temporary),
            "PATH": os.pathsep.join([self._commands, *os.get_exec_path()]),
        }

    def written_bytes(self, isolation: Isolation) -> int:
        """The size of what the current run has written so far."""
        total = 0
        for folder, _, names in os.walk(isolation.layer):
            for name in names:
                with contextlib.suppress(OSError):
                    total += os.lstat(os.path.join(folder, name)).st_size
        return total

    def require_room(self) -> None:
        """A full disk would harm the user's other programs."""
        if shutil.disk_usage(self.path).free < self._least_free:
            raise UsageError(
                f"the program's writes are filling the disk of {os.path.dirname(self._root)}."
                " Set TMPDIR to a folder with more room"
            )

    def try_out(self, isolation: Isolation) -> str:
        """Overwrite and delete a file under this protection. Says what went wrong, if anything."""
        # The sandbox leaves shared memory writable.
        is_shared = is_within(self._root, SHARED_MEMORY)
        root = self._keeper.make_folder("/tmp") if is_shared else self._root
        kept, folder = Path(root, "kept"), self.new_run()
        kept.mkdir(exist_ok=True)
        (kept / "file").write_bytes(b"kept")
        output = Path(folder, "output")
        isolation = replace(isolation, destinations=[*isolation.destinations, root])
        words = ("-I", "-S", "-c", _DESTRUCTIVE, str(kept), isolation.protection.value, folder)
        argv = confined((sys.executable, *words), isolation)
        try:
            self.prepare_layer(isolation, {})
            command = Command(argv, dict(os.environ), isolation, str(output))
            status = self._await(self._keeper.ask(Keeper.start, command))
        except (OSError, UsageError) as error:
            return str(error)
        finally:
            remove_tree(isolation.layer)
        if status != 0:
            lines = output.read_text(errors="replace").splitlines()
            return lines[-1].removeprefix(CANNOT_ISOLATE) if lines else "its test did not finish"
        is_whole = (kept / "file").exists() and (kept / "file").read_bytes() == b"kept"
        return "" if is_whole and Path(folder, "journal").exists() else "its test failed"

    @cached_property
    def _commands(self) -> str:
        """A folder of scripts that stand in for the common file commands."""
        from loaderlint.runtime.probe.isolation.commands import NAMES

        folder = Path(self.path, "commands")
        folder.mkdir()
        for name in filter(shutil.which, NAMES):
            words = (sys.executable, "-I", "-S", "-c", _COMMAND, self.site, str(folder), name)
            (folder / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'))
            (folder / name).chmod(0o700)
        return str(folder)

    def _await(self, pid: int) -> int | None:
        deadline = time.monotonic() + _TRY_OUT_SECONDS
        while (status := self._keeper.ask(Keeper.poll, pid)) is None:
            if time.monotonic() > deadline:
                break
            time.sleep(0.005)
        self._keeper.ask(Keeper.end_run)
        return status

    def _shortened(self, folder: str) -> str:
        if len(folder) <= _LONGEST_TEMPORARY_FOLDER or not os.access("/tmp", os.W_OK):
            return folder
        if not self._temporary:
            self._temporary = os.path.join(self._keeper.make_folder("/tmp"), "tmp")
            os.symlink(folder, self._temporary)
        return self._temporary


def confined(argv: tuple[str, ...], isolation: Isolation | None) -> tuple[str, ...]:
    """The command, behind whatever program must apply the protection."""
    if sys.platform == "darwin" and isolation and isolation.protection is Protection.SANDBOX:
        return *seatbelt_command(isolation.scratch), *argv
    return argv
