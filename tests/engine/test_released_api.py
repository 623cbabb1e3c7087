"""The names that release 0.1.0 promised to plugins are all still there."""

import re
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import pytest

import loaderlint
from loaderlint.engine.loading import load_rules
from support import check

LISTED = Path(__file__).with_name("released_api.txt").read_text()
RELEASED = dict(re.findall(r"^([\w.]+):(.*(?:\n +.*)*)", LISTED, re.MULTILINE))
PROGRAM = """
    from torch.utils.data import DataLoader

    loader = DataLoader(data, drop_last=True)
"""


def lacking(owner, names):
    return [name for name in names.split() if not hasattr(owner, name)]


@pytest.mark.parametrize("name", [each for each in RELEASED if not each.startswith("ctx")])
def test_what_can_be_imported(name):
    assert lacking(getattr(loaderlint, name), RELEASED[name]) == []


def test_what_a_rule_is_given(monkeypatch):
    paths = [each for each in RELEASED if each.startswith("ctx")]
    found = {}

    def inspect(rule, ctx):
        for path in paths:
            found[path] = lacking(attrgetter(path)(SimpleNamespace(ctx=ctx)), RELEASED[path])
        return []

    monkeypatch.setattr(type(load_rules()["LL501"]), "check", inspect)
    check(PROGRAM, "LL501")
    assert found == {path: [] for path in paths}
