"""Where the dataflow engine follows a value, and who may catch an error."""

import pytest

from loaderlint import Use, syntax
from loaderlint.analysis.calls.handlers import Search
from support.analyses import analysed, in_function

HELPERS = """
def same(value):
  return value
def fill(items, value):
  items.append(value)
class Box:
  def __init__(self, value):
    self.value = value
  @property
  def content(self):
    return self.value
"""


@pytest.mark.parametrize(
    ("body", "is_reached", "is_complete"),
    [
        ("b = a if x else y", True, True),
        ("b = 1 if a else 2", False, True),
        ("b = a\nb = y", False, True),
        ("_, b = same((y, a))", True, True),
        ("b, _ = same((y, a))", False, True),
        ("same(a); b = same(y)", False, True),
        ("b = {'k': a, 'm': y}['m']", False, True),
        ("b = [*y, a][0]", True, True),
        ("b = ([y] + [a])[1]", True, True),
        ("b = [y, a][1:][0]", True, True),
        ("for _, b in enumerate([a]): pass", True, True),
        ("for b, _ in zip(y, [a]): pass", False, True),
        ("for _, b in dict(k=a).items(): pass", True, True),
        ("b = next(iter([a]))", True, True),
        ("items = []; items += [a]; b = items.pop()", True, True),
        ("items = []; fill(items, a); b = items[0]", True, True),
        ("groups = {}; groups.setdefault(y, []).append(a); b = groups[y][0]", True, True),
        ("with a as b: pass", True, True),
        ("b = Box(a).content", True, False),
        ("b = unknown(a)", False, False),
        ("b = list(a)", False, False),
    ],
)
def test_an_object_is_followed(body, is_reached, is_complete):
    program = HELPERS + in_function(f"a = object()\n{body}\nb.reached")
    with analysed(program) as (analyses, find):
        flow = analyses.dataflow.follow_object(Use(find("object()")))
        assert (Use(find("b.reached").value) in flow.uses) == is_reached
        assert flow.is_complete == is_complete


def test_a_value_that_is_nested_without_end_is_given_up():
    with analysed(in_function("a = object()\nwhile x:\n  a = [a]")) as (analyses, find):
        flow = analyses.dataflow.follow_object(Use(find("object()")))
        assert flow.unfinished
        assert not flow.is_complete


RISKY = "class Data:\n  def load(self):\n    fail()\n  def __getitem__(self, i):\n    self.load()\n"


@pytest.mark.parametrize(
    ("caller", "least", "catches_indexing"),
    [
        ("try: Data().load()\nexcept Exception: pass", Search.SHOWN, True),
        ("try: unknown.load()\nexcept Exception: pass", Search.SHOWN, True),
        ("try: Data().load()\nexcept OSError: pass", Search.SHOWN, False),
        ("try: Data().load()\nfinally: return", Search.SHOWN, True),
        ("try: Data().load()\nexcept Exception: save(); raise", Search.SHOWN, True),
        ("try: Data().load()\nexcept Exception: print(1); raise", None, False),
        ("try: Data().load()\nexcept (KeyboardInterrupt, SystemExit): pass", None, False),
        ("with suppress(IndexError): Data().load()", Search.SHOWN, True),
        ("with torch.no_grad(): Data().load()", None, False),
        ("try: Data()[0]\nexcept Exception: pass", Search.POSSIBLE, True),
        ("try: list(unknown)\nexcept Exception: pass", Search.REMOTE, True),
    ],
)
def test_who_may_catch_an_error(caller, least, catches_indexing):
    with analysed(RISKY + in_function(caller)) as (analyses, find):
        node, catching = find("fail()"), analyses.handlers.catching
        assert next((each for each in Search if catching(node, search=each)), None) is least
        handler = catching(node, search=Search.REMOTE, only_indexing=True)
        assert bool(handler) == catches_indexing
        assert not handler or syntax.function_name(syntax.enclosing_function(handler)) == "f"
