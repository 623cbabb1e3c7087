"""Only import statements count as imports, and no spelling of one stops a check."""

import ast
import random

import pytest

from loaderlint.project.index import entry_for
from loaderlint.source.document import Document
from support import check
from support.programs import FAULTY, notebook, random_program


def indexed(source, name="a.py"):
    data = source if isinstance(source, bytes) else source.encode()
    return entry_for(Document(name, data)).imports.split()


@pytest.mark.parametrize(
    "prose",
    [
        "# Step 1: import .csv files",
        "x = 1  # first; import tools",
        '"""Usage:\n\nimport tools\n"""',
        '"""\nimport tools\ndef example(): pass\nclass Example: pass\n"""',
        "'''\nfrom tools import *\ndef example(): pass\n'''",
        "code = 'pass; import tools'",
        'code = f"""\nimport {tools}\nimport tools\n"""',
        "code = 'a\\\nimport tools'",
    ],
)
def test_prose_is_no_import(prose):
    assert indexed(f"import os\n{prose}\n") == ["os"]
    assert indexed(f"{prose}\nimport os\ndef f(): pass\n") == ["os"]


def test_nor_is_a_notebooks_text_or_shell_command():
    cells = ("md:import tools", "%%bash\nimport tools", "!echo; import tools", "'''", "import os")
    assert indexed(notebook(*cells), "a.ipynb") == ["os"]


@pytest.mark.parametrize(
    "source",
    [
        "from a import (b,  # (old) import c\n)",
        "from \\\n a \\\n import \\\n b",
        '"""' + "long\n" * 200 + '"""; from a import b',
        "def f():\n    pass\ndef g():\n    from a import b\ndef h(): pass",
    ],
)
def test_an_import_is_found_in_any_layout(source):
    assert indexed(source) == ["a", "a.b"]


@pytest.mark.parametrize("seed", range(20))
def test_the_index_agrees_with_python(seed):
    source = random_program(random.Random(seed))
    expected = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            expected.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (node.module or "")
            prefix = origin if origin.endswith(".") else f"{origin}."
            expected.update([origin, *(prefix + alias.name for alias in node.names)])
    assert indexed(source) == sorted(expected)


def test_no_spelling_stops_the_check():
    rng = random.Random(0)
    parts = ["import", "from", ".", "..", "a", "train", "*", "as", ",", "(", ")", "\\\n", "1", "é"]
    lines = (
        rng.choice(["import ", "from ", "from . import "])
        + rng.choice(["", " "]).join(rng.choices(parts, k=rng.randrange(6)))
        for _ in range(300)
    )
    using = "\nclass D(a, train):\n    def __getitem__(self, i): return a.b(train(i))\n"
    files = {f"odd_{number}.py": line + using for number, line in enumerate(lines)}
    assert [each.code for each in check(files | {"train.py": FAULTY}, "LL101,LL2")] == ["LL101"]
