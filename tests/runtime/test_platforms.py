"""What differs on macOS, on Windows and with several GPUs, each shown with a stand-in."""

import ctypes
import errno
import os
import struct
import sys
from types import SimpleNamespace

import psutil
import pytest

from loaderlint.runtime import processes
from loaderlint.runtime.probe import devices
from loaderlint.runtime.processes import Footprint
from support import write


@pytest.fixture
def macos(monkeypatch):
    """By process, its physical footprint, or the negated error of asking for it."""
    footprints = {}

    def proc_pid_rusage(pid, flavor, buffer):
        answer = footprints.get(pid, -errno.ESRCH)
        if answer < 0:
            ctypes.set_errno(-answer)
            return -1
        usage = struct.pack("16s10Q", b"uuid", *range(7), answer, 8, 9)
        assert flavor == 0 and ctypes.sizeof(buffer._obj) == len(usage)
        ctypes.memmove(buffer, usage, len(usage))
        return 0

    library = SimpleNamespace(proc_pid_rusage=proc_pid_rusage)
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: library)
    system = SimpleNamespace(**vars(psutil) | {"MACOS": True, "LINUX": False})
    monkeypatch.setattr(processes, "psutil", system)
    return footprints


def test_macos_gives_the_physical_footprint(macos):
    macos[os.getpid()] = 5 << 30

    assert Footprint.of([os.getpid()]).memory == processes.written_bytes(os.getpid()) == 5 << 30


@pytest.mark.parametrize(("error", "memory"), [(errno.ESRCH, 700), (errno.EPERM, 0)])
def test_memory_is_unmeasured_if_a_living_process_cannot_be_read(macos, error, memory):
    macos.update({os.getpid(): 700, os.getppid(): -error})

    assert Footprint.of([os.getpid(), os.getppid()]).memory == memory


@pytest.mark.parametrize("workers", [0, 1])
def test_lines_are_sampled_without_a_timer_signal(workdir, report, workers):
    program = f"""\
        import signal, sys, time
        del signal.setitimer, signal.SIGALRM
        from torch.utils.data import DataLoader

        class Rows:
            def __len__(self):
                return 30

            def __getitem__(self, index):
                for _ in range(500_000): pass
                return index

        usual = sys.getswitchinterval()
        for batch in DataLoader(Rows(), num_workers={workers}):
            time.sleep(0.001)
        assert sys.getswitchinterval() == usual
    """
    write(workdir, {"train.py": program})

    status, profile = report("profile", "train.py")

    assert status == 0
    assert profile["loaders"][0]["lines"][0]["location"]["row"] == 10


@pytest.mark.parametrize("has_context_query", [True, False])
@pytest.mark.parametrize("used", [[1], [0, 2], []])
def test_every_gpu_in_use_is_synchronized_and_no_other(monkeypatch, used, has_context_query):
    synchronized = []
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 3,
        memory_reserved=lambda index: index in used and not has_context_query,
        synchronize=lambda device=0: synchronized.append(device),
        get_device_name=lambda device=0: f"GPU {device}",
    )
    native = {"_cuda_hasPrimaryContext": used.__contains__} if has_context_query else {}
    torch = SimpleNamespace(cuda=cuda, _C=SimpleNamespace(**native), __version__="2.1")
    monkeypatch.setitem(sys.modules, "torch", torch)

    devices.synchronize()

    assert synchronized == used
    assert devices.platform_facts()["accelerator"] == (f"GPU {used[0]}" if used else None)
