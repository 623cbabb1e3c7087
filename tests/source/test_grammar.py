"""The quick parser's trees, against those that LibCST's own parser builds."""

import ast
import random
import re
import sysconfig
from pathlib import Path

import libcst as cst
import pytest

from loaderlint.analysis import syntax
from loaderlint.source import parsing
from loaderlint.source.document import Document
from loaderlint.source.masking import mask
from loaderlint.source.module import Module
from support.programs import random_program

STANDARD_LIBRARY = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))

TOKEN = re.compile(r"\w+ ?|\s+|\S")
EVERYDAY = [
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
    "f(a=1, *b)",
    "x = ('a'  # 'b'\n    f'{c}' r'd' f'e{f:3}'), b'g' b'h', 'i' f'{j=}'",
    "x = f'{a}' + f\"b {c.d[0]!r} é{ e(f, g) :>8.2f}%\\n\" + f'{-h}{i}' + f'j' + f''",
    "x = f'{{a}} {b=} {c[1:]} {d[\"e\"]}', f'\\\\n{f}', f'''{g}''', rf'{h}\\d'",
    "x = a + b * -c ** -d // e << f & g ^ h | i @ j % k - ~l",
    "x = a if not b == c < d not in e and f or g else lambda: h if i else j",
    "x = 0, 00, 1_0, 1., .5, 1.e-3, 1E+5, 0b1, 0o7, 0XaE, 1J, 0.5j, 01.5",
    "async def f(*a, b=1, **c):\n    async with d: await e.f ** 2\n    async for g, in h: yield",
    "while a := f(b := 1): c = *d, [e async for e in f if g if h]; c += yield",
]
LEFT_TO_LIBCST = [
    "é = f(a)",
    "with (a as b, c):\n    d",
    "match a:\n    case [b]:\n        c",
    "def f(a, /): pass",
    "x = 0xE+1",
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
            fields = ("value", "star", "conversion", "start", "end")
            tokens = [getattr(node, field, None) for field in fields]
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
    """Whether each block was parsed the quick way."""
    parse_quickly, outcomes = parsing.parse_quickly, []

    def watched(*arguments):
        outcomes.append(parse_quickly(*arguments))
        return outcomes[-1]

    with monkeypatch.context() as patch:
        patch.setattr(parsing, "parse_quickly", watched)
        quick = described(source)
        patch.setattr(parsing, "parse_quickly", lambda *arguments: None)
        assert quick == described(source)
    return [outcome is not None for outcome in outcomes]


@pytest.mark.parametrize("source", EVERYDAY)
def test_common_syntax_is_parsed_quickly(source, monkeypatch):
    assert set(compare(source.encode(), monkeypatch)) == {True}


@pytest.mark.parametrize("source", LEFT_TO_LIBCST)
def test_rare_syntax_is_left_to_libcst(source, monkeypatch):
    assert not any(compare(source.encode(), monkeypatch))


def mutated(rng):
    """Everyday code with a few tokens dropped, swapped or added. Most of it is invalid."""
    tokens, others = (TOKEN.findall(rng.choice(EVERYDAY)) for _ in range(2))
    for _ in range(rng.choice([1, 1, 2, 3])):
        at = rng.randrange(len(tokens) + 1)
        tokens[at : at + rng.randrange(3)] = rng.sample(others, rng.randrange(2))
    return "".join(tokens).lstrip() + "\n"


def is_accepted(parse, code):
    try:
        parse(code)
    except (SyntaxError, cst.ParserSyntaxError, cst.CSTValidationError, TypeError, AttributeError):
        return False
    return True


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", range(4))
def test_damaged_code_is_refused_or_read_as_libcst_reads_it(seed, monkeypatch):
    rng = random.Random(seed)
    accepted = [c for c in (mutated(rng) for _ in range(3000)) if parsing.parse_quickly(c, mask(c))]
    assert 100 < len(accepted) < 1500
    for code in accepted:
        if is_accepted(cst.parse_module, code):
            compare(code.encode(), monkeypatch)
        else:
            assert is_accepted(ast.parse, mask(code)), code


@pytest.mark.parametrize("code", ["x = '''a'\n", "x = b'a' 'b'\n", "x = f'{a b}'\n", "x = f'{}'\n"])
def test_a_broken_string_is_refused(code):
    assert parsing.parse_quickly(code, mask(code)) is None


def test_any_number_of_decorators():
    code = "@a\n" * 20_000 + "def f(): pass\n"
    assert len(parsing.parse_quickly(code, code)[0][0].decorators) == 20_000


@pytest.mark.parametrize("seed", range(4))
def test_random_programs(seed, monkeypatch):
    rng = random.Random(seed)
    assert sum(sum(compare(random_program(rng).encode(), monkeypatch)) for _ in range(25)) > 25


@pytest.mark.parametrize("path", STANDARD_LIBRARY[::24], ids=lambda path: path.name)
def test_standard_library(path, monkeypatch):
    compare(path.read_bytes(), monkeypatch)
