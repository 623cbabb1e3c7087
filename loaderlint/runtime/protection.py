"""Chooses the best protection for the user's files that works on this machine."""

import contextlib
import os
import re
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from loaderlint.engine.errors import UsageError
from loaderlint.runtime.probe.isolation import overlay
from loaderlint.runtime.probe.isolation.settings import READ_ONLY_NOTICE, Isolation, Protection

_ENTRIES_LOOKED_AT = 2000
_OVERLAY_ERRORS = re.compile(
    "Value too large for defined data type|Read-only file system|Device or resource busy"
    "|Invalid cross-device link"
)
_KERNEL_GUARD = "Seatbelt" if sys.platform == "darwin" else "Landlock"
_DESCRIPTIONS = {
    Protection.OVERLAY: "the program's writes went to an overlay, and were discarded",
    Protection.SANDBOX: "the program's writes were discarded, or refused by " + _KERNEL_GUARD,
    Protection.REDIRECT: "writes from Python were discarded; others reached your files",
    Protection.NONE: "the program's writes reached your files",
}


class Policy(NamedTuple):
    """What the user has said about the program's writes."""

    wanted: Protection | None = None
    allows_writes: bool = False
    ask: Callable[[str], bool] = lambda question: False
    """Asks for consent to write, where there is someone to ask."""
    root: str = ""
    """The repository, if runs are to see other versions of its files."""


def describe(protection: Protection) -> str:
    return f"Protection: {protection.value} ({_DESCRIPTIONS[protection]})."


def advice_on_failure(protection: Protection, output: str | None) -> str:
    """What to try if the protection may be why a program failed, given its output if known."""
    if READ_ONLY_NOTICE in (output or ""):
        cause = "If it must write to the file that was opened read-only,"
        return f"{cause} `--protection none --allow-writes` lets it change your files."
    if protection is Protection.SANDBOX:
        return (
            f"{_KERNEL_GUARD} refuses the writes that loaderlint cannot divert. If that is the"
            " cause, --allow-writes lets those reach your files."
        )
    if protection is Protection.REDIRECT:
        return (
            "A command or native code may not see what Python wrote. If that is the cause,"
            " `--protection none --allow-writes` lets all writes reach your files."
        )
    if protection is Protection.OVERLAY and (
        not overlay.is_privileged() if output is None else _OVERLAY_ERRORS.search(output)
    ):
        return "If the overlay refused a write, try `--protection sandbox`."
    return ""


def choose(
    policy: Policy, scratch: str, words: Iterable[str], try_out: Callable[[Isolation], str]
) -> Isolation:
    """`words` is the command. `try_out` tests a protection, and says why it does not work."""
    project = os.getcwd()
    problems: list[str] = []
    for protection in _by_preference(policy, project):
        if not protection.contains_writes:
            _require_consent(policy, problems)
            return Isolation(protection, scratch, project, root=policy.root)
        for is_in_memory in (False, True) if protection is Protection.OVERLAY else (False,):
            isolation = Isolation(
                protection, scratch, project, _destinations(words), is_in_memory, policy.root
            )
            if not (problem := try_out(isolation)):
                return isolation
        problems.append(f"{protection.value}: {problem}")
    raise UsageError(f"this protection does not work here ({'; '.join(problems)})")


def _by_preference(policy: Policy, project: str) -> list[Protection]:
    if os.name != "posix":
        if policy.wanted not in (None, Protection.NONE):
            raise UsageError("--protection needs Linux or macOS")
        return [Protection.NONE]
    if policy.wanted:
        return [policy.wanted]
    order = [Protection.OVERLAY] if sys.platform == "linux" else []
    # It must leave /dev/shm writable. And refusing writes is just what --allow-writes waives.
    if not policy.allows_writes and not overlay.is_within(project, overlay.SHARED_MEMORY):
        order.insert(0 if order and _hinders_overlay(project) else len(order), Protection.SANDBOX)
    return [*order, Protection.REDIRECT]


def _require_consent(policy: Policy, problems: list[str]) -> None:
    why = f" ({'; '.join(problems)})" if problems else ""
    danger = (
        f"the program's writes cannot all be contained here{why}, so these runs may overwrite"
        " or delete its checkpoints, logs and results"
    )
    if not policy.allows_writes and not policy.ask(f"loaderlint: {danger}. Run it anyway?"):
        raise UsageError(f"{danger}. Point it at a scratch folder, and pass --allow-writes")


def _hinders_overlay(project: str) -> bool:
    """Whether an overlay would probably refuse some of the program's reads or writes."""
    mounts = overlay.mounts()
    system = (*overlay.KERNEL_FOLDERS, "/boot", "/efi")
    # What has yet to be mounted on demand does not appear in another namespace.
    if any(kind == "autofs" and not overlay.is_within(at, *system) for at, kind in mounts.items()):
        return True
    if overlay.is_privileged():
        return False
    # Without privilege it cannot cover a folder that holds a mount, or copy another owner's file.
    has_mounts = any(at != project and overlay.is_within(at, project) for at in mounts)
    return has_mounts or any(map(_is_shared, islice(_entries(project), _ENTRIES_LOOKED_AT)))


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    """Breadth first."""
    pending = deque([folder])
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir() and not entry.name.startswith("."):
                    pending.append(entry.path)


def _is_shared(entry: os.DirEntry[str]) -> bool:
    """Whether this user may write to it although its owner or group is another."""
    if not os.access(entry, os.W_OK):
        return False
    return (entry.stat().st_uid, entry.stat().st_gid) != (os.geteuid(), os.getegid())


def _destinations(words: Iterable[str]) -> list[str]:
    """The folders nearest to each path in the command, the environment and the project's top."""
    texts = [*words, *os.environ.values()]
    paths = [part for text in texts for part in re.split(r"[=:,\s]", text) if "/" in part]
    paths += [os.curdir, os.path.expanduser("~"), tempfile.gettempdir(), "/var/tmp"]
    paths += (e.path for e in islice(_entries(os.curdir), _ENTRIES_LOOKED_AT) if e.is_symlink())
    folders = set()
    for path in map(os.path.realpath, dict.fromkeys(paths)):
        while not os.path.isdir(path):
            path = os.path.dirname(path)
        if os.access(path, os.W_OK):
            folders.add(path)
    return sorted(folders)
