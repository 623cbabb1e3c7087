"""LibCST is used as it is shipped, and its nodes are found at their places in the text."""

import ast
import re
import subprocess
import sys

import libcst as cst
import pytest

from loaderlint import syntax
from loaderlint.source.document import Document
from loaderlint.source.module import Module
from support import REPOSITORY, write
from support.programs import FAULTY

CHECK_BETWEEN_SNAPSHOTS = """
import sys, libcst, libcst.metadata

# LibCST sets up some things on first use.
wrapper = libcst.MetadataWrapper(libcst.parse_module(""))
wrapper.resolve(libcst.metadata.WhitespaceInclusivePositionProvider)

def snapshot():
    found = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "libcst":
            found[name] = [module, type(module), *vars(module).items()]
            for each in vars(module).values():
                if isinstance(each, type) and each.__module__ == name:
                    found[each] = [type(each), each.__bases__, *vars(each).items()]
    return found

before = snapshot()
from loaderlint.cli.main import main
try:
    main(["check", "--fix", "--unsafe-fixes"])
except SystemExit:
    after = snapshot()
print([key for key in {*before, *after} if before.get(key) != after.get(key)])
"""


def test_checking_and_fixing_leave_libcst_as_it_was(workdir):
    write(workdir, {"train.py": FAULTY})
    command = [sys.executable, "-c", CHECK_BETWEEN_SNAPSHOTS]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["Fixed 1 finding.", "[]"]


def test_only_libcsts_public_names_are_used():
    exported = {"libcst": cst.__all__, "libcst.metadata": cst.metadata.__all__}
    classes = [vars(cst)[name] for name in cst.__all__] + [cst.metadata.PositionProvider]
    private = {name for each in classes for name in dir(each) if re.match("_[a-z]", name)}
    assert "_codegen" in private
    used = []
    for path in [*REPOSITORY.glob("loaderlint/**/*.py"), *REPOSITORY.glob("rules/**/*.py")]:
        text = path.read_text(encoding="utf-8")
        for module, names in re.findall(r"from (libcst\S*) import (\([^)]*\)|.*)", text):
            used += [n for n in re.findall(r"\w+", names) if n not in exported.get(module, ())]
        used += re.findall(r"import libcst(?! as cst\n).*", text)
        used += [name for name in re.findall(r"\bcst\.(\w+)", text) if name not in cst.__all__]
        used += [name for name in re.findall(r"(?<!self)\.(_\w+)", text) if name in private]
    assert used == []


@pytest.fixture
def parse():
    """Gives the tree of a program's last block, or of the last member of a class."""
    modules = []

    def parse(source):
        modules.append(module := Module(Document("program.py", source.encode())))
        tree = module.parse(module.blocks[-1].parts[-1])
        assert tree.problem is None
        return tree

    yield parse
    for module in modules:
        module.release()


def test_nodes_have_their_whitespace_and_comments(parse):
    source = "def f():\n    # first\n    x  =  g( 1 )  # second\n"
    tree = parse(source)
    (line,) = tree.all(cst.SimpleStatementLine)
    assert line.trailing_whitespace.comment.value == "# second"
    assert cst.Module(tree.statements).code == source


@pytest.mark.parametrize(
    "before",
    [
        "x = 'é😀' + f(a)  # é f(b)",
        "x = f(  # a comment, with (brackets\n  a,  # and 'quotes\n\n b)",
        "x = a + \\\n  f(b)",
        "x = f('''\n# a\n''' f'{g(b)!r:>{h(c)}} {{ # \\n')",
        "if a:\n\t  f(a); g(b) ;\n\n  # c\n\telif(d): h(d)",
        # LibCST prints the rest differently from how they were written.
        "try: f(a)\n\texcept A : g(b)",
        "try: f(a)\n\texcept A \\\n: g(b)  # g(b)",
        "try: f(a)\n\texcept* A  : g(b)",
        "\\\n\tf(a)",
        "\f\tf(a)",
    ],
)
def test_spans_agree_with_python(parse, before):
    source = f"class A:\n  x = 1\n  def f():\n\t{before}\n\treturn last(a, 'b')  # end\n"
    source = source.replace("\t", "    ")
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    calls.sort(key=lambda call: (call.lineno, call.col_offset))
    found = [syntax.text(call) for call in parse(source).all(cst.Call)]
    assert found == [ast.get_source_segment(source, call) for call in calls]


def test_spans_after_a_space_that_libcst_drops_from_an_f_string(parse):
    calls = parse('x = f"{a!r }{f(b)}", g( c )').all(cst.Call)
    assert [syntax.text(call) for call in calls] == ["f(b)", "g( c )"]


def test_a_span_has_the_nodes_own_parentheses_and_comma_but_no_comment(parse):
    tree = parse("f(  # a\n    ( b ) ,  # c\n    d\n)  # e\n")
    assert [syntax.text(each) for each in tree.all(cst.Arg)] == ["( b ) ,", "d"]
    assert [syntax.text(each) for each in tree.all(cst.Name)] == ["f", "( b )", "d"]
    assert syntax.text(tree.statements[0]).endswith("d\n)")
