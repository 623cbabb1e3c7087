"""Runs the rules on one file. LibCST and the rules are imported only if a gate opens."""

import os
from collections.abc import Sequence

from loaderlint.analysis.files.dataset_code import DatasetCode
from loaderlint.analysis.files.module import Module
from loaderlint.analysis.files.project import Project
from loaderlint.engine.catalogue import Catalogue, RuleInfo
from loaderlint.engine.finding import FileResult, Finding, Location, Severity
from loaderlint.engine.settings import Settings
from loaderlint.engine.suppression import Suppressions, may_have_suppressions
from loaderlint.source.blocks import Block
from loaderlint.source.discovery import display_path
from loaderlint.source.edits import Span
from loaderlint.source.libcst_import import import_libcst

UNREADABLE = "LL001"
NO_GATES_VARIABLE = "LOADERLINT_NO_GATES"


def check_module(
    project: Project,
    module: Module,
    settings: Settings,
    catalogue: Catalogue,
    rules: Sequence[RuleInfo],
) -> FileResult:
    starts = _starting_blocks(project, module, settings, rules)
    if not starts:
        return FileResult([], [])

    import_libcst()
    from loaderlint.analysis.facts import Facts
    from loaderlint.engine.context import Context
    from loaderlint.engine.loading import load_rule

    facts = Facts(project, settings.vocabulary)
    suppressions = Suppressions(module.document)
    result = FileResult([], [])
    # LL001 is cheaper once the others have parsed, and LL002 needs their findings.
    for info in sorted(
        starts, key=lambda rule: (rule.reads == "suppressions", rule.code == UNREADABLE)
    ):
        rule = load_rule(info.code, info.origin)
        unused = []
        if info.reads == "suppressions":
            # What a rule failed to look at may be what a comment is there for.
            gated = (block for blocks in starts.values() for block in blocks)
            if result.errors or any(
                not module.is_plain_python(b) and module.problem(b) for b in gated
            ):
                continue
            unused = list(suppressions.unused(catalogue.rules, [each.code for each in rules]))
        try:
            found = list(rule.check(Context(rule, module, starts[info], facts, settings, unused)))
            unique = {(finding.location.span, finding.message): finding for finding in found}
            result.findings.extend(f for f in unique.values() if not suppressions.hides(f))
        except Exception as error:
            result.errors.append(_crash_report(info, module, error))
    facts.close()
    result.findings.sort(key=lambda finding: finding.sort_key)
    return result


def unreadable_file(path: str, cause: str, rules: Sequence[RuleInfo]) -> FileResult:
    message = f"This file was not checked: {cause}"
    place = Location.top_of(path)
    return FileResult(
        [
            Finding(rule.code, rule.name, Severity.WARNING, message, place, Span(0, 0))
            for rule in rules
            if rule.code == UNREADABLE
        ],
        [],
    )


def _starting_blocks(
    project: Project, module: Module, settings: Settings, rules: Sequence[RuleInfo]
) -> dict[RuleInfo, list[Block]]:
    if os.environ.get(NO_GATES_VARIABLE):
        return {rule: [p for b in module.blocks for p in b.members or [b]] for rule in rules}
    starts: dict[RuleInfo, list[Block]] = {}
    dataset_blocks = DatasetCode(project, settings.vocabulary).blocks(module)
    for rule in rules:
        if rule.reads == "suppressions":
            if may_have_suppressions(module.document):
                starts[rule] = []
            continue
        among = dataset_blocks if rule.reads == "dataset code" else None
        blocks = module.gated(rule.gate, among) if among != [] else []
        if blocks or (rule.code == UNREADABLE and any(map(_defines, dataset_blocks))):
            starts[rule] = blocks
    return starts


def _defines(block: Block) -> bool:
    return block.has("def") or block.has("class")


def _crash_report(rule: RuleInfo, module: Module, error: Exception) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"{display_path(module.path)}: rule {rule.code} ({rule.name}) crashed with"
        f" {type(error).__name__}: {error} ({os.path.basename(frame.filename)}:{frame.lineno})."
        f" This is a bug in the rule; `--ignore {rule.code}` avoids it."
    )
