"""A helper process that starts every run, and cleans up even if loaderlint is killed.

It owns the scratch folder. When its connection to loaderlint closes, for whatever reason, it ends
all that it started and removes that folder.
"""

import contextlib
import os
import pickle
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import psutil

from loaderlint.engine.errors import UsageError
from loaderlint.runtime.family import Family, is_cleaner
from loaderlint.runtime.probe.isolation import libc
from loaderlint.runtime.probe.isolation.entering import enter
from loaderlint.runtime.probe.isolation.settings import Isolation

P = ParamSpec("P")
T = TypeVar("T")

_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"


class Command(NamedTuple):
    argv: tuple[str, ...]
    environment: dict[str, str]
    isolation: Isolation | None
    output: str | int | None = None
    """A file to append to, in which case there is no input, or a descriptor. None inherits."""


class Keeper:
    """What the helper process does. `KeeperProcess.ask` calls these methods there."""

    def __init__(self) -> None:
        libc.adopt_orphans()
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._family = Family()
        self._server: subprocess.Popen[bytes] | None = None
        self._folders: list[str] = []

    def make_folder(self, parent: str | None) -> str:
        """A temporary folder that lasts as long as the keeper."""
        self._folders.append(os.path.realpath(tempfile.mkdtemp(prefix="loaderlint-", dir=parent)))
        return self._folders[-1]

    def start(self, command: Command) -> int:
        with contextlib.ExitStack() as stack:
            output: Any = command.output
            if is_captured := isinstance(output, str):
                output = stack.enter_context(open(output, "ab"))
            process = self._spawn(command, subprocess.DEVNULL if is_captured else None, output)
        self._family.adopt([process.pid])
        return process.pid

    def start_server(self, command: Command) -> int:
        """Start the process that runs are forked from. It outlasts them."""
        self._server = self._spawn(command, subprocess.PIPE, subprocess.DEVNULL)
        return self._server.pid

    def tell_server(self, line: bytes) -> None:
        if self._server and self._server.stdin:
            with contextlib.suppress(BrokenPipeError):
                self._server.stdin.write(line)

    def stop_server(self) -> None:
        server, self._server = self._server, None
        if server:
            self._family.adopt([server.pid])
            self.end_run()
            server.communicate()

    def adopt(self, pids: Collection[int]) -> None:
        self._family.adopt(pids)

    def poll(self, pid: int) -> int | None:
        """The exit status of a process that it started, once there is one."""
        self._reap()
        return self._children[pid].poll()

    def alive(self) -> list[int]:
        """The program's processes, with parents before their children."""
        self._adopt_orphans()
        return [process.pid for process in self._family.alive() if not is_cleaner(process)]

    def end_run(self) -> None:
        self._adopt_orphans()
        self._family.end()
        self._reap()
        self._family = Family()

    def close(self) -> None:
        try:
            self.stop_server()
            self.end_run()
        finally:
            for folder in self._folders:
                remove_tree(folder)

    def _spawn(self, command: Command, stdin: int | None, output: Any) -> subprocess.Popen[bytes]:
        try:
            process = subprocess.Popen(
                command.argv,
                bufsize=0,
                env=command.environment,
                stdin=stdin,
                stdout=output,
                stderr=output,
                # Those that loaderlint was given, as by a shell's `<(...)`, are the program's.
                close_fds=stdin is not None,
                start_new_session=True,
                preexec_fn=partial(enter, command.isolation) if psutil.POSIX else None,
            )
        except OSError as error:
            raise UsageError(f"{command.argv[0]}: {error.strerror}") from None
        self._children[process.pid] = process
        return process

    def _adopt_orphans(self) -> None:
        """On Linux, a daemon that a run has left behind is now a child of this process."""
        server = self._server.pid if self._server else None
        self._family.adopt(each.pid for each in psutil.Process().children() if each.pid != server)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while psutil.POSIX and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if process := self._children.get(ended[0]):
                    process.returncode = os.waitstatus_to_exitcode(ended[1])


class KeeperProcess:
    """loaderlint's end of the connection."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        ours, theirs = socket.socketpair()
        with ours, theirs:
            theirs.set_inheritable(True)
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *sys.path],
                close_fds=False,
                start_new_session=True,
            )
            self._connection = ours.makefile("rwb")

    def ask(
        self, method: Callable[Concatenate[Keeper, P], T], *args: P.args, **options: P.kwargs
    ) -> T:
        try:
            pickle.dump((method.__name__, args, options), self._connection)
            self._connection.flush()
            answer: T | Exception = pickle.load(self._connection)
        except (OSError, EOFError) as error:
            raise UsageError("the helper process that starts the program was killed") from error
        if isinstance(answer, Exception):
            raise answer
        return answer

    def make_folder(self, parent: str | None) -> str:
        self._folders.append(self.ask(Keeper.make_folder, parent))
        return self._folders[-1]

    def close(self) -> None:
        """Returns once no process or file is left."""
        with contextlib.suppress(OSError):
            self._connection.close()
        if self._process.wait():
            # It was killed before it could do this.
            for folder in self._folders:
                remove_tree(folder)


def serve(descriptor: str) -> None:
    """The keeper's main function."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        # A handler, since the program would inherit `SIG_IGN`.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    ours = socket.socket(fileno=int(descriptor))
    ours.set_inheritable(False)
    connection = ours.makefile("rwb")
    with contextlib.closing(Keeper()) as keeper, contextlib.suppress(OSError, EOFError):
        while True:
            name, args, options = pickle.load(connection)
            try:
                answer = getattr(keeper, name)(*args, **options)
            except Exception as error:
                answer = error
            pickle.dump(answer, connection)
            connection.flush()
    # Nothing is left to flush, and a closed connection would be reported as an error.
    os._exit(0)


def remove_tree(path: str) -> None:
    """Remove a folder, also where it forbids that, as an overlay's do. Links are not followed."""
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path):
        for folder, names, _ in os.walk(path):
            for inner in (os.path.join(folder, name) for name in names):
                with contextlib.suppress(OSError):
                    if not os.path.islink(inner):
                        os.chmod(inner, stat.S_IRWXU)
        shutil.rmtree(path, ignore_errors=True)
