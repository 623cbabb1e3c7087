"""A version of the program: the project with some of its files replaced."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from loaderlint.runtime.notebook_source import runnable_text
from loaderlint.runtime.probe.plan import Plan
from loaderlint.source.document import Document


@dataclass(frozen=True, eq=False)
class Version:
    """The program as written, with some fixes, or at a git revision. Paths are real paths."""

    sources: Mapping[str, str] = field(default_factory=dict)
    """Python text that runs in place of a file's own. This works under every protection."""
    files: Mapping[str, str | None] = field(default_factory=dict)
    """For each path, the file whose content the run sees there, or None if it sees none."""
    custom_loaders: Mapping[str, list[int]] = field(default_factory=dict)
    """The rows of the classes and generator functions that are observed as loaders."""
    set_up_loaders: frozenset[str] = frozenset()
    """The `path:row` of each loader that only prepares data, and is left to itself."""

    def text_of(self, path: str) -> str:
        """The Python that it runs for a file. Raises `OSError` or `UnreadableError`."""
        if path in self.sources:
            return self.sources[path]
        if content := self.files.get(path, path):
            return runnable_text(Document.read(content))
        raise FileNotFoundError(path)

    def running(self, plan: Plan) -> Plan:
        """The same plan, for this version."""
        return replace(
            plan,
            sources={**plan.sources, **self.sources},
            files=dict(self.files),
            custom_loaders=dict(self.custom_loaders),
            set_up_loaders=sorted(self.set_up_loaders),
        )
