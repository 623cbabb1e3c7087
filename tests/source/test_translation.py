"""Trees translated from `ast`, against those that LibCST's own parser builds."""

import random
import sysconfig
from pathlib import Path

import libcst as cst
import pytest

from loaderlint.analysis.files.module import Module
from loaderlint.analysis.language import syntax
from loaderlint.source import parsing
from loaderlint.source.document import Document
from support.programs import random_program

STANDARD_LIBRARY = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))

TRANSLATED = [
    "x = ((a), (b,), ((c)), (), (*d, e),)",
    "(a), b = (c), (d)",
    "f((a), (b for b in c), *(), k=(d), **(e),)",
    "f(a for a in (b) if (c) for d in e)",
    "f((a))((b)).c[(d)][(e, f)][g, h,][::][:i:][j::k][..., None]",
    "x = not (a) and (b or c) and -(d) ** 2j < 1e3 is not (0x1F)",
    "x = {**a, (b): c,}, {d, *e}, [f,], {g: h for g in i}, {j for j in k}",
    "x = 'a' \"b\" f'{c!r:>{d}} {{' + rb'\\'' + '''\n# e\n'''",
    "x = (  # a comment, with (brackets\n    a +  # and 'quotes\n    b\n)",
    "x = lambda a, *b, c=(1), **d: (y := a) if (b) else (yield)",
    "del a, (b), c[0]\ndel (a, b)\ndel a,",
    "a: int = 1\nb: list[int]\nc @= (d)\nassert (a), (b)\nraise (a) from (b)",
    "@a.b(c)\n@(d)\nasync def f(a, b: int = (1), *, c,) -> (e):\n    await (a)\n    yield from b",
    "class A(B, (C), m=(d),): pass\nclass E(): pass\nclass F:\n    x = 1\n    def g(self): ...",
    "if (a): b\nelif(c):\n    d\nelse:\n    if e:\n        f",
    "for (a, b) in (c): continue\nelse: pass\nwhile(a):\n    break",
    "try:\n    a\nexcept (B, C) as d:\n    e\nexcept: f\nelse: g\nfinally: h",
    "with a as (b, c), d:\n    import e.f as g\n    from . import (h,)\n    global i",
    "x = a + \\\n    (b)",
    "a; (b) ;c;  # d\nif e: f; g;\nwhile h:\n    i;\n    j ; \\\n k\n    import l;",
    "x = 'é😀' + f(a)  # é",
]
LEFT_TO_LIBCST = [
    "é = f(a)",
    "with (a as b, c):\n    d",
    "match a:\n    case [b]:\n        c",
    "def f(a, /): pass",
    "f(a=1, *b)",
    "def f[T](a: T): pass",
]


def described(source):
    """Everything that the analyses can learn of each node."""
    module = Module(Document("program.py", source))
    rows = []
    for block in [part for whole in module.blocks for part in (whole, *whole.members)]:
        tree = module.parse(block)
        assert tree.problem is None
        for node in tree.nodes:
            has_text = isinstance(node, cst.BaseExpression | cst.BaseStatement | cst.Arg)
            tokens = [getattr(node, field, None) for field in ("value", "star")]
            named = [getattr(node, field, None) for field in ("attr", "keyword")]
            rows.append(
                (
                    type(node),
                    type(getattr(node, "operator", None)),
                    [token for token in tokens if isinstance(token, str)],
                    [name.value for name in named if name],
                    len(node.lpar) if isinstance(node, cst.BaseExpression) else 0,
                    syntax.span(node) if has_text else None,
                )
            )
    module.release()
    return rows


def compare(source, monkeypatch):
    """Whether each block was translated."""
    translate, outcomes = parsing.translate, []

    def watched(*arguments):
        outcomes.append(translate(*arguments))
        return outcomes[-1]

    with monkeypatch.context() as patch:
        patch.setattr(parsing, "translate", watched)
        translated = described(source)
        patch.setattr(parsing, "translate", lambda *arguments: None)
        assert translated == described(source)
    return [outcome is not None for outcome in outcomes]


@pytest.mark.parametrize("source", TRANSLATED)
def test_common_syntax_is_translated(source, monkeypatch):
    assert set(compare(source.encode(), monkeypatch)) == {True}


@pytest.mark.parametrize("source", LEFT_TO_LIBCST)
def test_rare_syntax_is_left_to_libcst(source, monkeypatch):
    assert not any(compare(source.encode(), monkeypatch))


@pytest.mark.parametrize("seed", range(4))
def test_random_programs(seed, monkeypatch):
    rng = random.Random(seed)
    assert sum(sum(compare(random_program(rng).encode(), monkeypatch)) for _ in range(25)) > 25


@pytest.mark.parametrize("path", STANDARD_LIBRARY[::24], ids=lambda path: path.name)
def test_standard_library(path, monkeypatch):
    compare(path.read_bytes(), monkeypatch)
