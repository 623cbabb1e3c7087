"""Passes the signals that loaderlint gets on to the program, as if it had been started alone."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType


def _numbers(*names: str) -> list[signal.Signals]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


_STOPPING = _numbers("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
# Job schedulers warn of pre-emption with the first two.
_OTHERS = _numbers("SIGUSR1", "SIGUSR2", "SIGWINCH", "SIGTSTP")


class Relay:
    """The program has a session of its own, so each signal reaches it just once, through here."""

    def __init__(self) -> None:
        self.stops: list[float] = []
        """When each request to stop came, by `time.monotonic`."""
        self.resumed = 0.0
        """When the program last went on after Ctrl-Z."""
        self._leader: int | None = None
        self._pending: list[int] = []

    def aim_at(self, leader: int | None) -> None:
        """Name the process whose group gets the signals, and those that came before it started."""
        self._leader = leader
        while leader and self._pending:
            self._send(self._pending.pop(0))

    @contextlib.contextmanager
    def relaying(self) -> Iterator[None]:
        with _handling([*_STOPPING, *_OTHERS], self._pass_on):
            yield

    def _pass_on(self, number: int, _: FrameType | None) -> None:
        if number in _STOPPING:
            self.stops.append(time.monotonic())
        if number == getattr(signal, "SIGTSTP", None):
            # A group outside the terminal's session is not stopped by SIGTSTP itself.
            self._send(signal.SIGSTOP)
            os.kill(os.getpid(), signal.SIGSTOP)
            number, self.resumed = signal.SIGCONT, time.monotonic()
        self._send(number)

    def _send(self, number: int) -> None:
        if not self._leader:
            self._pending.append(number)
        # On Windows the console has already told the program.
        elif hasattr(os, "killpg"):
            with contextlib.suppress(OSError):
                os.killpg(self._leader, number)


@contextlib.contextmanager
def interrupting() -> Iterator[None]:
    """Meanwhile, any request to stop raises `KeyboardInterrupt`."""
    with _handling(_STOPPING, signal.default_int_handler):
        yield


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Meanwhile, a request to stop is dropped. It is for the last moments of a command."""
    with _handling(_STOPPING, lambda *_: None):
        yield


@contextlib.contextmanager
def _handling(
    numbers: list[signal.Signals], handler: Callable[[int, FrameType | None], object]
) -> Iterator[None]:
    """A signal that is ignored, as under `nohup`, stays so."""
    is_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, handler)
        for number in numbers
        if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)
