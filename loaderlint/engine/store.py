"""The cache folder. Anything in it may be missing, damaged, forged or in use by another run."""

import contextlib
import json
import os
from hashlib import blake2b
from typing import Any

from loaderlint import __version__
from loaderlint.project.index import digest_of

FOLDER_NAME = ".loaderlint_cache"
LOCATION_VARIABLE = "LOADERLINT_CACHE_DIR"
_ANCHOR = ".anchor"


class Store:
    """Named JSON entries, of which only those that were written in this very folder are believed.

    Each is signed with the inode and change time of an empty file beside it, which no clone,
    archive or copy can set.
    """

    def __init__(self, root: str, fingerprint: str = "") -> None:
        """What was written with another `fingerprint`, of the code that wrote it, is not read."""
        shared = os.environ.get(LOCATION_VARIABLE)
        self._writer = f"{__version__} {fingerprint} {root}"
        self._folder = shared or os.path.join(root, FOLDER_NAME)
        self._prefix = f"{digest_of(os.fsencode(root))}-" if shared else ""
        # A checkout can bring a link that points anywhere, such as at a folder with an `index`.
        self._is_usable = bool(shared) or not os.path.islink(self._folder)

    def read(self, name: str) -> Any:
        """What was written here under this name, by this version for this root; else None."""
        path = self._path(name)
        if not self._is_usable or os.path.islink(path) or not os.path.isfile(path):
            return None
        try:
            with open(path, "rb") as file:
                signature, data = file.readline().rstrip(), file.read()
            return json.loads(data) if signature == self._signature(name, data) else None
        except (OSError, ValueError):
            return None

    def write(self, name: str, content: object) -> None:
        """Replace an entry atomically. If that fails, the cache is merely not kept."""
        if not self._is_usable:
            return
        data = json.dumps(content, separators=(",", ":")).encode()
        temporary = f"{self._path(name)}.{os.getpid()}"
        try:
            self._prepare_folder()
            with open(temporary, "xb") as out:
                out.write(self._signature(name, data) + b"\n" + data)
            os.replace(temporary, self._path(name))
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(temporary)

    def _prepare_folder(self) -> None:
        if not os.path.isdir(self._folder):
            os.makedirs(self._folder, exist_ok=True)
            with open(os.path.join(self._folder, ".gitignore"), "w") as file:
                file.write("*\n")
        if not os.path.lexists(anchor := os.path.join(self._folder, _ANCHOR)):
            with contextlib.suppress(FileExistsError), open(anchor, "x"):
                pass

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, self._prefix + name)

    def _signature(self, name: str, data: bytes) -> bytes:
        anchor = os.lstat(os.path.join(self._folder, _ANCHOR))
        digest = blake2b(key=f"{anchor.st_ino} {anchor.st_ctime_ns}".encode())
        digest.update(os.fsencode(f"{self._writer} {name}\n"))
        digest.update(data)
        return digest.hexdigest().encode()
