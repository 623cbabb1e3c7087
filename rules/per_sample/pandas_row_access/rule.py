"""LL203: a pandas frame is indexed or searched for every sample."""

from collections import defaultdict
from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Route, Rule, Severity, attempt, guards, syntax

from .columns_once import columns_once
from .frame_lookups import Lookup, find_lookup, is_beside_reading

_MOST_BESIDE_READING = 3


class PandasRowAccess(Rule):
    """A pandas frame is indexed or searched for every sample.

    ## What it reports

    `.iloc[...]` and `.loc[...]` on a frame or column that the dataset keeps, and scans such as
    `frame[frame.id == key]` or `frame.query(...)`, in code that runs for every sample.

    It stays silent on up to three look-ups beside reading a file, such as a path and a label for
    an image; more are a note. So are look-ups beside a tokenizer. A frame that is read anew for
    each sample is not reported.

    ## Why

    A look-up passes through several layers of pandas, and one that takes a row builds a new
    `Series` from every column. For data in memory that is most of what a sample costs. A scan
    reads the whole frame, so an epoch's time grows with the square of its length.

    ## Example

    ```python
    import pandas as pd
    from torch.utils.data import Dataset


    class Ratings(Dataset):
        def __init__(self, path):
            self.frame = pd.read_csv(path)

        def __getitem__(self, index):
            row = self.frame.iloc[index]
            return row["user"], row["item"]
    ```

    ## Remedy

    Take each column out once. In place of a scan, build a dict once with `groupby(...).indices`.

    ```python
    import pandas as pd
    from torch.utils.data import Dataset


    class Ratings(Dataset):
        def __init__(self, path):
            frame = pd.read_csv(path)
            self.users = frame["user"].to_numpy()
            self.items = frame["item"].to_numpy()

        def __getitem__(self, index):
            return self.users[index], self.items[index]
    ```

    ## Fix safety

    Unsafe, because it keeps arrays beside the frame, taken at the end of `__init__`. Samples keep
    their values and dtypes: an integer that pandas made a float, in a row of mixed numbers, stays a
    float. A row that is read as an array becomes a compact copy.

    It is measured where the source does not show that the frame is one, that the index picks one
    row, or that the columns of such an array are NumPy numbers. It is withheld for scans, where a
    row is used as a `Series`, and where any code may replace or change the frame after `__init__`:
    a method, a subclass, or a caller that still holds it.

    ## When to ignore it

    Where a sample's other work takes milliseconds.
    """

    code = "LL203"
    name = "pandas-row-access"
    gate = ("def", "lambda")
    reads = "dataset code"

    def check(self, ctx: Context) -> Iterator[Finding]:
        by_function: dict[Route, list[Lookup]] = defaultdict(list)
        for node, routes in ctx.sample_nodes(cst.Subscript, cst.Call):
            lookup = find_lookup(ctx, node, routes[0].frame)
            if lookup and not guards.is_occasional(node):
                by_function[routes[0]].append(lookup)
        for route, lookups in by_function.items():
            reads_file = is_beside_reading(ctx, route)
            calls = syntax.walk_own(route.function, cst.Call)
            is_doubtful = reads_file or any("token" in syntax.dotted(c.func) for c in calls)
            statements: set[cst.CSTNode] = set()
            for lookup in lookups:
                is_costly = lookup.is_scan or bool(syntax.enclosing_loops(lookup.node))
                is_negligible = reads_file and not lookup.is_scan
                if is_negligible and (statements or len(lookups) <= _MOST_BESIDE_READING):
                    continue
                if (statement := syntax.statement_of(lookup.node)) not in statements:
                    statements.add(statement)
                    is_certain = not is_doubtful or (is_costly and not is_negligible)
                    yield _finding(ctx, lookup, lookups, is_certain)


def _finding(ctx: Context, lookup: Lookup, lookups: list[Lookup], is_certain: bool) -> Finding:
    name = syntax.quote(lookup.table)
    if lookup.is_scan:
        effect = f"Every row of {name} is scanned for every sample"
        remedy = "group the rows once in `__init__`, as with `groupby(...).indices`"
    else:
        effect = f"{name} is indexed through pandas, not as an array, for every sample"
        remedy = "take the columns out once in `__init__`, with `to_numpy()`"
    severity = Severity.WARNING if is_certain else Severity.NOTE
    fix = attempt(columns_once, ctx, lookup, lookups)
    return ctx.finding(lookup.node, effect, severity=severity, remedy=remedy, fix=fix)
