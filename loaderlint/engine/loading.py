"""Imports the built-in rules and those of plugins."""

import contextlib
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from types import ModuleType

from loaderlint.engine.errors import UsageError
from loaderlint.engine.rule import Rule

BUILT_IN_PACKAGE = "loaderlint_rules"
ENTRY_POINT_GROUP = "loaderlint.rules"
_BUILT_IN_ORIGIN = re.compile(rf"({BUILT_IN_PACKAGE}(?:\.\w+)+):(\w+)")


@cache
def load_rules() -> dict[str, Rule]:
    """Every rule, by code."""
    from importlib.metadata import entry_points

    classes = list(_rules_in(import_module(BUILT_IN_PACKAGE)))
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            classes += _rules_in(entry.load())
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise UsageError(f"the plugin `{entry.name}` cannot be loaded: {cause}") from error
    rules: dict[str, Rule] = {}
    taken: dict[str, type[Rule]] = {}
    for cls in dict.fromkeys(classes):
        _validate(cls)
        for key in (cls.code, cls.name):
            if (other := taken.setdefault(key, cls)) is not cls:
                raise UsageError(f"{_where(cls)} and {_where(other)} are both called {key}")
        rules[cls.code] = cls()
    return dict(sorted(rules.items()))


@cache
def load_rule(code: str, origin: str) -> Rule:
    """One rule. Looking for plugins and importing every rule would take longer than a check.

    `origin` may come from the cache, so it is no more than a hint where a built-in rule is.
    """
    if found := _BUILT_IN_ORIGIN.fullmatch(origin):
        with contextlib.suppress(ImportError):
            cls = getattr(import_module(found[1]), found[2], None)
            if isinstance(cls, type) and issubclass(cls, Rule) and vars(cls).get("code") == code:
                return cls()
    return load_rules()[code]


def origin_of(rule: Rule) -> str:
    """`module:Class`, which `load_rule` takes."""
    return f"{type(rule).__module__}:{type(rule).__qualname__}"


def built_in_rules() -> list[Rule]:
    """Every rule but those of plugins."""
    return [r for r in load_rules().values() if r.__module__.startswith(f"{BUILT_IN_PACKAGE}.")]


def defining_file(rule: Rule) -> str:
    """The path of the rule's source."""
    return getattr(sys.modules[type(rule).__module__], "__file__", None) or ""


def explanation(rule: Rule) -> str:
    """The rule's page, in Markdown."""
    return inspect.cleandoc(type(rule).__doc__ or "")


def _rules_in(source: object) -> Iterator[type[Rule]]:
    """A rule class, or every rule that a module or package defines."""
    if isinstance(source, type) and issubclass(source, Rule):
        yield source
        return
    if not isinstance(source, ModuleType):
        raise TypeError(f"{source!r} is neither a Rule subclass nor a module")
    for member in list(vars(source).values()):
        is_rule = isinstance(member, type) and issubclass(member, Rule)
        if is_rule and member.__module__ == source.__name__ and not inspect.isabstract(member):
            yield member
    import pkgutil

    for found in pkgutil.iter_modules(getattr(source, "__path__", ()), f"{source.__name__}."):
        yield from _rules_in(import_module(found.name))


def _validate(cls: type[Rule]) -> None:
    if not re.fullmatch(r"[A-Z]+\d+", str(getattr(cls, "code", ""))):
        raise UsageError(f"{_where(cls)} needs a `code` of capitals and digits, such as XY101")
    if not re.fullmatch(r"[a-z][a-z\d-]*", str(getattr(cls, "name", ""))):
        raise UsageError(f"{_where(cls)} needs a `name` such as `slow-decode`")
    if not isinstance(getattr(cls, "gate", None), tuple):
        raise UsageError(f"{_where(cls)} needs a `gate`, a tuple of words")
    if patterns := [word for entry in cls.gate for word in entry.split() if word[0] in "~?"]:
        raise UsageError(
            f"{_where(cls)} has `{patterns[0]}` in its `gate`, but gates no longer take regular"
            " expressions. Delete each word that starts with `~` or `?`, and keep the plain ones:"
            " the findings stay the same."
        )
    if inspect.isabstract(cls):
        raise UsageError(f"{_where(cls)} needs a `check` method")


def _where(cls: type[Rule]) -> str:
    return f"the rule {cls.__module__}.{cls.__qualname__}"
