import json
import re
import subprocess
import sys

import pytest

from support import REPOSITORY, write

USES_LIBCST = """
import dataclasses
original = dataclasses.dataclass
from loaderlint.source.libcst_import import import_libcst
import_libcst()
assert dataclasses.dataclass is original

import libcst as cst
import libcst.matchers as m
tree = cst.parse_module("f(a,  b)  # c\\n")
call = m.findall(tree, m.Call())[0]
assert not type(call).__dataclass_params__.repr
assert call != call.deep_clone() and call.deep_equals(call.deep_clone()) and call in {call}
assert "value='f'" in repr(call)
print(tree.deep_replace(call, call.with_changes(func=cst.Name("g"))).code, end="")
"""


def test_libcst_still_works_for_a_plugin():
    done = subprocess.run([sys.executable, "-c", USES_LIBCST], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("g(a,  b)  # c\n", "")


EXPORTS = """
import sys
from loaderlint.source import libcst_import
if sys.argv[1] == "needed":
    # As if a later LibCST used one of the deferred modules while it is imported.
    libcst_import._DEFERRED += ("libcst._add_slots", "libcst._nodes")
if sys.argv[1] != "theirs":
    libcst_import.import_libcst()
    assert not {"libcst.metadata", "libcst._parser"} & set(sys.modules)
exec(sys.argv[2])
import libcst as cst

for name in [*cst.__all__, "metadata", "helpers", "missing"]:
    print(name, getattr(cst, name, None))
wrapper = cst.MetadataWrapper(cst.parse_module("a = 1"))
print(wrapper.resolve(cst.metadata.PositionProvider)[wrapper.module.body[0]])
"""


@pytest.mark.parametrize(
    ("whose", "first"),
    [
        ("ours", "import libcst.metadata"),
        ("ours", "from libcst import *"),
        ("ours", "import libcst.codemod"),
        ("needed", "pass"),
    ],
)
def test_what_is_left_out_at_first_comes_when_it_is_asked_for(whose, first):
    ours, theirs = (
        re.sub("0x[0-9a-f]+", "", subprocess.check_output([*command, first], text=True))
        for command in ([sys.executable, "-c", EXPORTS, each] for each in (whose, "theirs"))
    )
    assert ours == theirs
    assert "\nmissing None\nCodeRange(" in ours


CONSTRUCTORS = """
import inspect, re, sys
from loaderlint.source.libcst_import import import_libcst
if sys.argv[1] == "ours":
    import_libcst()
import libcst as cst

for name in cst.__all__:
    kind = getattr(cst, name)
    if isinstance(kind, type) and issubclass(kind, cst.CSTNode):
        print(name, re.sub("0x[0-9a-f]+", "", str(inspect.signature(kind))))

class Loud(cst.Name):
    def __init__(self, value):
        super().__init__(value.upper())

print(Loud("a").value, Loud("b").value, cst.Call(cst.Name("f")))
calls = [(["1"], {}), ([], {}), (["a"], {"value": "b"}), (["a"], {"b": 1}), (["a", (), (), 1], {})]
for args, keywords in [*calls, (["a"], {"lpar": ()}), ([], {"value": "a"})] * 20:
    try:
        print(cst.Name(*args, **keywords))
    except (cst.CSTValidationError, TypeError) as error:
        print(error)
"""


def test_constructors_made_late_are_libcsts_own():
    ours, theirs = (
        subprocess.check_output([sys.executable, "-c", CONSTRUCTORS, whose], text=True)
        for whose in ("ours", "theirs")
    )
    assert ours == theirs
    assert "\nA B Call(" in ours
    assert "not a valid identifier" in ours


CHECKS = """
import {first}, sys
from loaderlint.cli.main import main
try:
    main(["check", "--no-cache", "--output-format", "json"])
finally:
    print("place" in sys.modules["libcst"].CSTNode.__slots__, file=sys.stderr)
"""


def test_findings_are_the_same_if_a_program_imports_libcst_first(workdir):
    examples = {path.name: path.read_text() for path in (REPOSITORY / "examples").glob("*.py")}
    write(workdir, {**examples, "rare.py": "match DataLoader(d):\n    case [a]: list(a)\n"})
    early, late = (
        subprocess.run(
            [sys.executable, "-c", CHECKS.format(first=first)], capture_output=True, text=True
        )
        for first in ("libcst", "os")
    )
    assert (early.stderr, late.stderr) == ("False\n", "True\n")
    assert early.stdout == late.stdout
    assert len(json.loads(late.stdout)) >= len(examples)


def test_pythons_own_warnings_about_the_code_are_not_shown(workdir):
    methods = "def __getitem__(self, i): pass\n    def pattern(self): return '\\d', 1if a else 2"
    write(workdir, {"data.py": f"class Rows(Dataset):\n    {methods}\n"})
    command = [sys.executable, "-W", "always", "-m", "loaderlint", "check", "-q"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
