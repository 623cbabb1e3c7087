"""Sample programs and notebooks."""

import json

FAULTY = """\
from torch.utils.data import DataLoader


def train(data, net):
    # The same batch, every time.
    loader = DataLoader(data, batch_size=8)
    for step in range(100):
        net.update(next(iter(loader)))  # one step
    return net
"""

_EXPRESSIONS = [
    "f(x)",
    "g('#', \"(\")",
    "'''\ndef no(): [\n'''",
    '"""a \\""" # b\nclass No:\n"""',
    "[\nh(1),  # ) it's\n2\n]",
    "a + \\\nb(2)",
    "f'{x!r:>{w}} {{ ( {k(1)}'",
    'f"{a!r}{ b = }" + m(3)',
    "r'\\'' 'import no'",
    "'é😀' + u(\n)",
    "{1: (lambda: p(0)),\n}",
    "'a\\\nb'",
    "b'\\\\'",
    "(yes if c() else\nno)",
]
_SIMPLE = [
    "x = {e}",
    "y: int = {e}; z = {e}  # 'quote",
    "import os.path as p, sys",
    "from . import (a,  # b, c\n  d as e)",
    "from a.b import c, \\\n d",
    "important = elsewhere = {e}",
    "if c: from x import y",
]
_COMPOUND = [
    "if {e}:\n{b}\nelif y:\n{b}\nelse:\n{b}",
    "try:\n{b}\nexcept E :\n{b}\nfinally:\n{b}",
    "try:\n{b}\nexcept E \\\n:\n{b}",
    "@d({e})\n@e\ndef f(a={e}):\n{b}",
    "async def g():\n{b}",
    "for i in {e}:\n{b}\nelse:\n{b}",
    "@d\nclass A(B, m={e}):  # c:\n{b}",
    "class B:\n{b}",
    "class C: x = {e}",
    "with a as b:\n{b}",
]


def random_program(rng):
    """Valid Python, full of what misleads a splitter."""
    step = rng.choice(["    ", "  ", "\t"])

    def statement(indent, depth):
        template = rng.choice(_SIMPLE + _COMPOUND * (depth < 3))
        if template in _COMPOUND:
            lines = template.split("\n")
            template = "\n".join(
                line if line in ("{b}", ":") else indent + line for line in lines
            ).removeprefix(indent)
        text = template
        for mark in ("{e}", "{b}"):
            head, *tails = text.split(mark)
            fill = (
                (lambda: rng.choice(_EXPRESSIONS))
                if mark == "{e}"
                else lambda: body(indent + step, depth + 1)
            )
            text = head + "".join(fill() + tail for tail in tails)
        return rng.choice(["", "", "\n", "# def (\n", "   \n"]) + indent + text

    def body(indent, depth):
        return "\n".join(statement(indent, depth) for _ in range(rng.randint(1, 3 - bool(depth))))

    return "\n".join(body("", 0) for _ in range(2)) + rng.choice(["", "\n", "\n\n  "])


def notebook(*cells, **dump_options):
    """A notebook's bytes, as Jupyter saves it. A cell that starts with `md:` is Markdown."""

    def cell(source):
        lines = source.removeprefix("md:").splitlines(keepends=True)
        if source.startswith("md:"):
            return {"cell_type": "markdown", "metadata": {}, "source": lines}
        output = {"name": "stdout", "output_type": "stream", "text": ['"source": [é\n']}
        return {"cell_type": "code", "metadata": {"x": 1.50}, "outputs": [output], "source": lines}

    content = {"cells": [*map(cell, cells)], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    options = {"indent": 1, "ensure_ascii": False} | dump_options
    return (json.dumps(content, **options) + "\n").encode()
