"""Hooks reach the references that the standard library took before they were installed."""

import pathlib
from types import SimpleNamespace

from loaderlint.runtime.probe.isolation import hooks


def test_the_accessor_of_an_old_pathlib_passes_no_self(monkeypatch):
    module = SimpleNamespace(realpath=lambda path: f"/{path}")
    accessor = type("_NormalAccessor", (), {"realpath": staticmethod(module.realpath)})
    monkeypatch.setattr(pathlib, "_NormalAccessor", accessor, raising=False)
    monkeypatch.setattr(hooks, "_are_on", True)

    hooks.replace((module,), "realpath", lambda real, path: real(path.upper()))

    assert accessor().realpath("a") == "/A"
