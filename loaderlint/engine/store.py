"""The cache folder. Anything in it may be missing, damaged or in use by another run."""

import contextlib
import json
import os
from typing import Any

from loaderlint import __version__
from loaderlint.analysis.files.index import digest_of
from loaderlint.analysis.files.project import size_of

FOLDER_NAME = ".loaderlint_cache"
LOCATION_VARIABLE = "LOADERLINT_CACHE_DIR"


class Store:
    def __init__(self, root: str) -> None:
        shared = os.environ.get(LOCATION_VARIABLE)
        self._folder = shared or os.path.join(root, FOLDER_NAME)
        self._prefix = f"{digest_of(os.fsencode(root))}-" if shared else ""
        self._seal = os.fsencode(f"{__version__} {root}")

    def read(self, name: str) -> Any:
        """What was written under this name, by this version for this root; else None."""
        try:
            with open(self._path(name), "rb") as file:
                checksum, data = file.readline().rstrip(), file.read()
            return json.loads(data) if checksum == self._checksum(data) else None
        except (OSError, ValueError):
            return None

    def size(self, name: str) -> int:
        return size_of(self._path(name)) or 0

    def write(self, name: str, content: object) -> None:
        data = json.dumps(content, separators=(",", ":")).encode()
        temporary = f"{self._path(name)}.{os.getpid()}"
        try:
            if not os.path.isdir(self._folder):
                os.makedirs(self._folder, exist_ok=True)
                with open(os.path.join(self._folder, ".gitignore"), "w") as file:
                    file.write("*\n")
            with open(temporary, "xb") as out:
                out.write(self._checksum(data) + b"\n" + data)
            os.replace(temporary, self._path(name))
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(temporary)

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, self._prefix + name)

    def _checksum(self, data: bytes) -> bytes:
        return f"{digest_of(self._seal)} {digest_of(data)}".encode()
