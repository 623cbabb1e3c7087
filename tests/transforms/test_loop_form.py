"""What the loop form says of a loop."""

import pytest

from loaderlint import Kind, Withheld
from loaderlint.transforms.loop_form import nodes
from loaderlint.transforms.vectorizer import loop_form


@pytest.fixture
def form_of(first_loop):
    def build(code):
        loop, analyses = first_loop(code)
        return loop_form(loop, analyses.values)

    return build


def outline(body):
    """The statements as nested lists, with the text of each value and test."""
    return [
        [each.test.source.text, outline(each.then), outline(each.orelse)]
        if isinstance(each, nodes.Guard)
        else each.value.resolved.source.text
        for each in body
        if not isinstance(each, nodes.Definition)
    ]


@pytest.mark.parametrize(
    ("header", "ranges"),
    [
        ("i in range(50)", {"i": (0, 49)}),
        ("i in range(3, len(x) - 1)", {"i": (3, 48)}),
        ("i in range(49, -1, -1)", {"i": (0, 49)}),
        ("i, (a, b) in enumerate(zip(x, grid[0]))", {"i": (0, 39)}),
        ("i, j in itertools.product(range(5), range(2, 4))", {"i": (0, 4), "j": (2, 3)}),
        ("i, j in np.ndindex(7, 9)", {"i": (0, 6), "j": (0, 8)}),
        ("(i, j), v in np.ndenumerate(grid)", {"i": (0, 49), "j": (0, 39)}),
    ],
)
def test_the_ranges_of_induction_variables(form_of, header, ranges):
    form = form_of(f"for {header}:\n    out[i] = 1")
    assert {each.name: each.values for each in form.inductions} == ranges


def test_a_leading_break_shortens_the_range(form_of):
    form = form_of("for i, v in enumerate(x):\n    if i >= 20:\n        break\n    out[i] = v")
    assert [each.values for each in form.inductions] == [(0, 19)]
    assert outline(form.body) == ["v"]


@pytest.mark.parametrize(
    "loop",
    [
        "for i in range(50):\n    for j in range(40):\n        image[i, j] = grid[i, j]",
        "for i in range(50):\n    for j in range(40):\n        image[i, j] = grid[i][j]",
        "for i in range(50):\n    r = grid[i]\n    for j in range(40):\n        image[i, j] = r[j]",
        "for i, r in enumerate(grid):\n    for j, v in enumerate(r):\n        image[i, j] = v",
    ],
)
def test_an_access_is_the_same_however_it_is_spelled(form_of, loop):
    form = form_of(loop)
    read = form.body[-1].value
    assert read.array.source.text == "grid"
    assert [index.induction for index in read.indices] == form.inductions
    assert read.array.type.layout[:3] == (Kind.ARRAY, "uint8", 2)
    assert not read.may_raise


def test_each_node_has_its_type_and_the_loops_that_it_varies_with(form_of):
    form = form_of("for i in range(50):\n    out[i] = (2 * i + 1) / len(x)")
    [store] = form.body
    odd, length = store.value.operands
    assert (odd.number, odd.inductions) == (("int64", (1, 99)), set(form.inductions))
    assert (length.number, length.inductions) == (("int64", (50, 50)), set())
    assert store.value.number.dtype == "float64"


@pytest.mark.parametrize(
    ("value", "may_raise"),
    [("x[i]", False), ("x[i + 1]", True), ("x[-50]", False), ("x[50]", True), ("1 / i", True)],
)
def test_what_may_raise(form_of, value, may_raise):
    [store] = form_of(f"for i in range(50):\n    out[i] = {value}").body
    assert store.value.may_raise is may_raise


def test_a_continue_becomes_a_guard_on_the_rest(form_of):
    loop = """
        for i in range(50):
            if x[i] < 0:
                continue
            elif x[i] > 9:
                out[i] = 1
            out[i] += 2
    """
    assert outline(form_of(loop).body) == [["x[i] < 0", [], [["x[i] > 9", ["1"], []], "2"]]]


def test_a_temporary_has_the_value_of_its_own_branch(form_of):
    loop = """
        for i in range(50):
            v = x[i]
            if v > 9:
                v = 9
            out[i] = v
    """
    assert outline(form_of(loop).body) == [["v > 9", ["9"], ["x[i]"]]]


def test_what_has_no_array_form_is_still_in_the_form(form_of):
    form = form_of("v = 0\nfor i in range(50):\n    out[i] = v\n    v = x[i]\n    print(v)")
    assert list(map(type, form.body)) == [nodes.Store, nodes.Definition, nodes.Unsupported]
    assert isinstance(form.body[0].value, nodes.Carried)


def test_a_gather_takes_its_list_with_it(form_of):
    loop = "rows = []\nfor k in given:\n    rows.append(grid[k])\nreturn np.stack(rows)"
    form = form_of(loop)
    [gather] = form.body
    assert (gather.stacker.operator, gather.value.source.text) == ("numpy.stack", "grid[k]")
    assert [name and name.text for name in form.obsolete.values()] == [None, "rows"]


@pytest.mark.parametrize(
    ("loop", "reason"),
    [
        ("for i in range(9):\n    for j in range(i):\n        out[j] = 1", "bound `i` varies"),
        ("for i in range(9):\n    out[i] = 1\nelse:\n    pass", "with `else`"),
        ("for i, v in enumerate(x, start=1):\n    out[i] = v", "a loop over `enumerate"),
        ("for i, j in given:\n    out[i] = j", "unpacks its items"),
        ("rows = [grid[k] for k in given]\nreturn rows", "not used just to be stacked"),
    ],
)
def test_a_loop_that_has_no_form(form_of, loop, reason):
    with pytest.raises(Withheld, match=reason):
        form_of(loop)
