"""The splitter, the import scanner and the positions, each against `ast`."""

import ast
import random
import sysconfig
from pathlib import Path

import libcst as cst
import pytest

from loaderlint.analysis import syntax
from loaderlint.source.document import Document
from loaderlint.source.module import Module
from support.programs import random_program

STANDARD_LIBRARY = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))


def module_of(source):
    return Module(Document("program.py", source if isinstance(source, bytes) else source.encode()))


def all_blocks(module):
    return [part for whole in module.blocks for part in (whole, *whole.members)]


def line_ranges(statements):
    """First and last rows, with statements that share a line merged."""
    ranges = []
    for node in statements:
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
        if ranges and first <= ranges[-1][1]:
            first = ranges.pop()[0]
        ranges.append((first, node.end_lineno))
    return ranges


def assert_outline_matches(source):
    module = module_of(source)
    position = module.document.position

    def rows(blocks):
        return [(position(b.end - len(b.text.lstrip())).row, position(b.end).row) for b in blocks]

    tree = ast.parse(source)
    assert rows(module.blocks) == line_ranges(tree.body)
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    for node, block in zip(classes, [b for b in module.blocks if b.kind == "class"], strict=True):
        assert block.name == node.name
        if block.members:
            assert rows(block.members) == line_ranges(node.body)
    imported = {
        alias.asname or alias.name.partition(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    assert set(module.imports) == imported


def assert_positions_match(source):
    module = module_of(source)
    found = []
    for block in all_blocks(module):
        tree = module.parse(block)
        assert tree.problem is None
        found += [syntax.text(n) for n in tree.nodes if type(n) is cst.Call and not n.lpar]
    module.release()
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    assert set(found) <= {ast.get_source_segment(source, call) for call in calls}
    return len(found)


@pytest.mark.parametrize("seed", range(6))
def test_random_programs(seed):
    rng = random.Random(seed)
    programs = [random_program(rng) for _ in range(25)]
    for source in programs:
        assert_outline_matches(source)
    assert sum(map(assert_positions_match, programs)) > 50


@pytest.mark.parametrize("path", STANDARD_LIBRARY[::12], ids=lambda path: path.name)
def test_standard_library(path):
    assert_outline_matches(path.read_bytes())


@pytest.mark.parametrize(
    "first", ['x = f"{d["("]}"', "x = f'{a:{'>'}{w}} {{'", "x = (1,", "x = 'unclosed", "x = 1)"]
)
def test_a_difficult_statement_does_not_swallow_the_next(first):
    assert [block.name for block in module_of(f"{first}\ndef f(): pass\n").blocks] == ["", "f"]


@pytest.mark.parametrize("seed", range(4))
def test_long_unindented_literals(seed):
    rng = random.Random(seed)

    def literal(depth):
        if depth == 0:
            return rng.choice(["1", "(1, [2])", "(" * 12 + "\n1" + ")" * 12])
        rows = (literal(depth - 1) for _ in range(rng.randrange(1, 30)))
        return "[\n" + ",\n".join(rows) + "\n]"

    assert_outline_matches("".join(f"x = {literal(3)}\nf(x)\n" for _ in range(4)))
    unclosed = "x = [\n" + "1,\n" * rng.randrange(9000) + "def f(): pass\n" + "g()\n" * 3000
    assert [block.name for block in module_of(unclosed).blocks[:3]] == ["", "f", ""]


@pytest.mark.parametrize("seed", range(4))
def test_damaged_programs_are_split_and_parsed_without_error(seed):
    rng = random.Random(seed)
    problems = 0
    for _ in range(40):
        characters = list(random_program(rng))
        for _ in range(3):
            characters[rng.randrange(len(characters))] = rng.choice("\"'([{}])\\#\n\t:@ ")
        module = module_of("".join(characters))
        assert len(module.document.masked) == len(module.document.text)
        for block in all_blocks(module):
            if problem := module.problem(block):
                problems += 1
                assert block.start <= problem.offset <= block.end
        module.release()
    assert problems
