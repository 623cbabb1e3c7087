"""Which protection a run has, and the folders that it may really write to."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from enum import Enum

ISOLATION_VARIABLE = "LOADERLINT_ISOLATION"
LARGEST_COPY = 256 << 20
"""In bytes. A larger file is taken for data, and is not copied just because it might be changed."""
READ_ONLY_NOTICE = "loaderlint: too large to copy, and so opened read-only:"


class Protection(str, Enum):
    OVERLAY = "overlay"
    """The kernel diverts every write, in a mount namespace."""
    SANDBOX = "sandbox"
    """The probe diverts the writes that it sees, and the kernel refuses the rest."""
    REDIRECT = "redirect"
    """The probe diverts the writes that it sees, and the rest reach the user's files."""
    NONE = "none"

    @property
    def contains_writes(self) -> bool:
        return self in (Protection.OVERLAY, Protection.SANDBOX)


@dataclass(frozen=True)
class Isolation:
    protection: Protection
    scratch: str
    """A real path. Writes below it are never diverted."""
    project: str
    """The working directory."""
    destinations: list[str] = field(default_factory=list)
    """Existing folders in or below which the program is likely to write."""
    is_in_memory: bool = False
    """The overlay keeps writes in a tmpfs, since the file system of `scratch` cannot hold them."""
    root: str = ""
    """The repository, if runs see other versions of its files."""

    @property
    def is_mirrored(self) -> bool:
        if self.protection is Protection.NONE:
            return bool(self.root)
        return self.protection is not Protection.OVERLAY

    def as_named(self, path: str) -> str:
        """The name to tell the program for a real path.

        Native code sees a version's files only through the mirror, so it must be given that name.
        """
        is_versioned = self.root and self.is_mirrored and f"{path}/".startswith(f"{self.root}/")
        return self.mirror + path if is_versioned else path

    @property
    def layer(self) -> str:
        """Where the current run's writes are. It is emptied after each."""
        return os.path.join(self.scratch, "layer")

    @property
    def mirror(self) -> str:
        return os.path.join(self.layer, "mirror")

    @property
    def start(self) -> str:
        """A file that is made as the run starts."""
        return os.path.join(self.layer, "start")

    @property
    def replacements(self) -> str:
        """A file that tells a run in an overlay which of the user's files to replace."""
        return os.path.join(self.layer, "replacements.json")

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def inherited(cls) -> Isolation | None:
        """None in a run that keeps its outputs."""
        fields = json.loads(os.environ.get(ISOLATION_VARIABLE, "null"))
        return fields and cls(Protection(fields.pop("protection")), **fields)
