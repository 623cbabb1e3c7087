"""What must run for a fix to count as reached."""

import ast
from textwrap import dedent

import pytest

from loaderlint.runtime.probe import marks

PROGRAM = dedent('''\
    from __future__ import annotations
    def helper():
        """Row 3."""
        yield 1
    class Data:
        def __init__(self):
            self.table = 1
        def __getitem__(self, index):
            if index:
                return self.table
        def close(self):
            self.table = None
    stream = helper()
''')


@pytest.mark.parametrize(
    ("row", "changed", "use", "is_reached"),
    [
        (13, [2, 3, 4, 13], "", False),
        (13, [2, 3, 4, 13], "next(stream)", True),
        (10, [7, 10, 12], "Data()", False),
        (10, [7, 10, 12], "Data()[0]", False),
        (10, [7, 10, 12], "Data()[1]", True),
        (7, [12], "Data()", False),
        (7, [12], "Data().close()", True),
        (9, [1], "Data()[0]", True),
        (5, [], "", False),
        (5, [], "Data()", True),
    ],
)
def test_reach(row, changed, use, is_reached):
    tree, fired = ast.parse(PROGRAM + use), set()
    planted = marks.plant(tree, "fix", row, changed)
    namespace = {marks.MARK_FUNCTION: fired.add}
    exec(compile(tree, "program.py", "exec"), namespace)

    assert planted and fired.issuperset(planted) is is_reached
    assert namespace["helper"].__doc__ == "Row 3."
