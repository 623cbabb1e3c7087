"""The rules' documentation, made from their docstrings."""

from collections.abc import Sequence

from loaderlint.engine.loading import explanation
from loaderlint.engine.rule import Rule


def summary(rule: Rule) -> str:
    return explanation(rule).partition("\n")[0]


def page(rule: Rule) -> str:
    return f"# {rule.name} ({rule.code})\n\n{explanation(rule)}\n"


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
