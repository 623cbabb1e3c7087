"""What the engine knows of the rules without importing them."""

from typing import NamedTuple

from loaderlint.engine.errors import UsageError, suggestion


class RuleInfo(NamedTuple):
    """The class attributes of a `Rule`."""

    code: str
    name: str
    gate: tuple[str, ...]
    reads: str
    origin: str
    """`module:Class`, so that one rule can be imported without looking for the others."""


class Catalogue(NamedTuple):
    """All installed rules."""

    rules: list[RuleInfo]
    fingerprint: str
    """Changes with loaderlint's own code, with any plugin's, and with what is installed."""

    def matching(self, selector: str, origin: str) -> list[RuleInfo]:
        """The rules that a code, prefix, name or `ALL` stands for."""
        found = [
            rule
            for rule in self.rules
            if selector in ("ALL", rule.name) or (selector and rule.code.startswith(selector))
        ]
        if not found:
            known = ["ALL", *(key for rule in self.rules for key in (rule.code, rule.name))]
            hint = suggestion(selector, known) or " `loaderlint rule` lists them."
            raise UsageError(f"{origin}: there is no rule `{selector}`.{hint}")
        return found
