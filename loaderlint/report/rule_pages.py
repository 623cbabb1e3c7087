"""The rules' documentation, made from their docstrings."""

from collections.abc import Sequence

from loaderlint.engine.loading import explanation
from loaderlint.engine.rule import Rule

_INDEX = """\
# Rules

Every rule is on by default. `loaderlint rule CODE` prints the same pages. They are generated from
the rules by `scripts/write_rule_pages.py`.

| Code | Name | Reports |
|---|---|---|
"""


def summary(rule: Rule) -> str:
    return explanation(rule).partition("\n")[0]


def page(rule: Rule) -> str:
    return f"# {rule.name} ({rule.code})\n\n{explanation(rule)}\n"


def manual(rules: Sequence[Rule]) -> dict[str, str]:
    """The files of the documentation folder, by name."""
    rows = (f"| {r.code} | [{r.name}]({r.name}.md) | {summary(r)} |\n" for r in rules)
    return {"README.md": _INDEX + "".join(rows)} | {f"{r.name}.md": page(r) for r in rules}


def listing(rules: Sequence[Rule]) -> str:
    width = max((len(rule.name) for rule in rules), default=0)
    return "".join(f"{rule.code}  {rule.name:{width}}  {summary(rule)}\n" for rule in rules)


def as_object(rule: Rule) -> dict[str, str]:
    return {
        "code": rule.code,
        "name": rule.name,
        "summary": summary(rule),
        "explanation": explanation(rule),
    }
