"""The settings that apply to a file, and which rules they select."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from loaderlint.engine.baseline import Baseline
from loaderlint.engine.catalogue import Catalogue, RuleInfo
from loaderlint.engine.finding import Severity
from loaderlint.engine.globs import Globs
from loaderlint.project.index import digest_of
from loaderlint.project.project import Vocabulary


@dataclass(frozen=True)
class Selection:
    """One source's choice of rules: a settings file's, or the command line's."""

    origin: str
    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class FileIgnores:
    """One line of `per-file-ignores`."""

    files: Globs
    is_negated: bool
    selection: Selection

    def applies_to(self, path: str) -> bool:
        """Whether its rules are off for this file."""
        return self.files.covers(path) != self.is_negated


@dataclass(frozen=True)
class Settings:
    """A settings file and the command line together. `docs/configuration.md` has the fields."""

    selections: tuple[Selection, ...] = ()
    """Applied in turn; a later one wins."""
    per_file_ignores: tuple[FileIgnores, ...] = ()
    exclude: tuple[Globs, ...] = ()
    extend_exclude: tuple[Globs, ...] = ()
    force_exclude: bool = False
    respect_gitignore: bool = True
    fail_on: Severity = Severity.WARNING
    fix: bool = False
    unsafe_fixes: bool = False
    output_format: str = "full"
    baseline: Baseline | None = None
    max_load_size: int = 256 << 20
    """In bytes."""
    start_method: str | None = None
    """How workers start on the project's machines, where the source does not say."""
    vocabulary: Vocabulary = field(default_factory=Vocabulary)

    def rules(self, catalogue: Catalogue, path: str | None = None) -> list[RuleInfo]:
        """The rules to run. Within one selection the more specific selector wins, as in Ruff."""
        ignores = [
            each.selection for each in self.per_file_ignores if not path or each.applies_to(path)
        ]
        enabled = set(catalogue.rules)
        for selection in (*self.selections, *ignores):
            if selection.select is not None:
                enabled.clear()
            steps = [(s, True) for s in (*(selection.select or ()), *selection.extend_select)]
            steps += [(selector, False) for selector in selection.ignore]
            for selector, is_on in sorted(steps, key=lambda step: _specificity(step[0])):
                matching = catalogue.matching(selector, selection.origin)
                enabled = enabled.union(matching) if is_on else enabled.difference(matching)
        return [rule for rule in catalogue.rules if rule in enabled]

    def excludes(self, path: str) -> bool:
        """Whether a pattern names this very file or folder."""
        return any(globs.matches(path) for globs in (*self.exclude, *self.extend_exclude))

    def excludes_above(self, path: str) -> bool:
        """Whether a pattern names it, or a folder that holds it."""
        return any(globs.covers(path) for globs in (*self.exclude, *self.extend_exclude))

    def cache_key(self, rules: Sequence[RuleInfo]) -> str:
        """Everything here that a file's findings can depend on."""
        codes = "".join([rule.code for rule in rules])
        known = self.baseline and self.baseline.digest
        values = (codes, known, self.max_load_size, self.start_method, self.vocabulary)
        return digest_of(ascii(values).encode())


def _specificity(selector: str) -> int:
    """Names rank with whole codes."""
    if selector == "ALL":
        return 0
    digits = sum(map(str.isdigit, selector))
    return 4 if selector.islower() else min(digits, 3) + 1
