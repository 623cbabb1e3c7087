"""Imports and helpers of fixes in code that cannot see the top of its file."""

import ast
import inspect
import json
import runpy
from textwrap import dedent, indent

import pytest

from support import fix, run
from support.programs import notebook

DRAWING = """
    loader{n} = DataLoader(range(100), batch_size=10)
    seen{n} = []
    for step{n} in range(12):
        seen{n}.append(int(next(iter(loader{n}))[0]))
"""
DRAWN = [*range(0, 100, 10), 0, 10]
STREAM = """
    class Stream{n}(IterableDataset):
        def __iter__(self):
            for number in range(6):
                yield number
"""
READING = "seen{n} = sorted(map(int, DataLoader(Stream{n}(), num_workers=2)))"
IMPORTS = "from torch.utils.data import DataLoader, IterableDataset"


def part(template, n=""):
    return dedent(template).format(n=n).strip("\n")


def under(header, *parts):
    return f"{header}\n" + indent("\n".join(parts), "    ")


def cell(*parts, takes=""):
    return under(f"@app.cell\ndef _({takes}):", *parts, "return")


def marimo(*cells):
    return "\n\n\n".join(["import marimo\n\napp = marimo.App()", *cells]) + "\n"


MARIMO = {
    "one cell": (marimo(cell(IMPORTS, part(DRAWING))), {"seen": DRAWN}),
    "two cells": (
        marimo(cell(IMPORTS, part(DRAWING, 1)), cell(IMPORTS + " as I", part(DRAWING, 2)))
        .replace("DataLoader, IterableDataset as I", "DataLoader as Other")
        .replace("loader2 = DataLoader", "loader2 = Other"),
        {"seen1": DRAWN, "seen2": DRAWN},
    ),
    "setup cell": (
        marimo(under("with app.setup:", IMPORTS, part(DRAWING, 1)), cell(part(DRAWING, 2))),
        {"seen1": DRAWN, "seen2": DRAWN},
    ),
    "imports for two cells": (
        marimo(
            under("with app.setup:", IMPORTS),
            *(cell(part(STREAM, n), part(READING, n)) for n in (1, 2)),
            cell("islice = 'taken'"),
        ),
        {"seen1": [*range(6)], "seen2": [*range(6)], "islice": "taken"},
    ),
    "class definition": (
        marimo(
            under("with app.setup:", IMPORTS),
            "@app.class_definition\n" + part(STREAM),
            cell(part(READING)),
        ),
        {"seen": [*range(6)]},
    ),
    "function without a setup cell": (
        marimo(
            under("@app.function\ndef draw():", IMPORTS, part(DRAWING), "return seen"),
            cell("drawn = draw()"),
        ),
        {"drawn": DRAWN},
    ),
}


@pytest.mark.parametrize("name", MARIMO)
def test_a_fixed_marimo_notebook_runs(name, tmp_path):
    source, expected = MARIMO[name]
    fixed = fix(source, "LL101,LL402")
    path = tmp_path / "notebook.py"
    path.write_text(fixed)
    _, defined = runpy.run_path(str(path))["app"].run()
    assert {key: defined[key] for key in expected} == expected
    # marimo drops anything else when it saves the file.
    kinds = [type(statement) for statement in ast.parse(fixed).body[2:]]
    assert all(each.decorator_list for each in ast.parse(fixed).body if hasattr(each, "name"))
    assert not {ast.Import, ast.ImportFrom} & set(kinds)


@pytest.mark.parametrize(
    ("above", "below"), [("@component\n", ""), ("", "component(train_func=train)")]
)
def test_a_function_that_is_sent_elsewhere_stays_whole(above, below):
    body = (IMPORTS, part(DRAWING, 1), part(STREAM, 2), part(READING, 2), "return seen1, seen2")
    fixed = fix(f"{above}{under('def train():', *body)}\n{below}\n", "LL101,LL402")
    sent = inspect.getsource(run(fixed, component=lambda train_func: train_func).train)
    assert run(sent.removeprefix(above)).train() == (DRAWN, [*range(6)])


def test_a_function_that_merely_imports_late_shares_the_helper():
    source = under("@torch.no_grad()\ndef train():", IMPORTS, part(DRAWING))
    assert "\ndef endless_batches(" in fix(f"import torch\n{source}\ntrain()\n", "LL101")


def fixed_cells(*cells):
    text = fix({"a.ipynb": notebook(*cells)}, "LL101,LL402", name="a.ipynb")
    return ["".join(each["source"]) for each in json.loads(text)["cells"]]


def test_a_cell_magic_stays_on_its_first_line():
    written = "%%writefile other.py\nimport os"
    fixed = fixed_cells(written, "%%time\n" + part(DRAWING), IMPORTS)
    assert fixed[0] == written
    assert fixed[1].startswith("%%time\n")
    assert run(f"{IMPORTS}\n{fixed[1].removeprefix('%%time')}").seen == DRAWN


@pytest.mark.parametrize("magic", ["%%python", "%%timeit"])
def test_a_cell_with_its_own_namespace_neither_gives_nor_takes(magic):
    apart = f"{magic}\n{IMPORTS}\n{part(DRAWING, 1)}"
    first, apart, last = fixed_cells("import os", apart, f"{IMPORTS}\n{part(DRAWING, 2)}")
    assert run(apart.removeprefix(magic)).seen1 == DRAWN
    assert run(f"{first}\n{last}").seen2 == DRAWN


def test_imports_wait_for_what_a_notebook_installs():
    start = "from google.colab import drive\n!pip install torch"
    fixed = fixed_cells(start, f"{IMPORTS}\n{part(STREAM)}\n{part(READING)}")
    assert fixed[0] == start
    assert run(fixed[1]).seen == [*range(6)]
