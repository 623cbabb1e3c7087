from collections.abc import Iterator

from loaderlint import Context, Finding, Rule


class UnreadableSource(Rule):
    """Pipeline code that could not be read, and so was not checked.

    ## What it reports

    A function or top-level statement that builds or draws from a loader, or belongs to a dataset,
    and that has a syntax error, is Python 2, or is past one of the parser's limits. The rest of
    the file is still checked. A file or notebook that cannot be opened or decoded is reported too.

    It stays silent on broken code that has nothing to do with a data pipeline.

    ## Why

    Without it, code that was skipped would look like code that passed.

    ## Example

    ```python
    def train(dataset):
        print "starting"
        loader = DataLoader(dataset, batch_size=64)
    ```

    ## Remedy

    ```python
    def train(dataset):
        print("starting")
        loader = DataLoader(dataset, batch_size=64)
    ```

    Where a limit is named, move the large literal to a data file, or split the statement.

    ## Fix safety

    There is no automatic fix.

    ## When to ignore it

    For code that is kept only for reference. The `exclude` setting suits that better.
    """

    code = "LL001"
    name = "unreadable-source"
    gate = ("*DataLoader", "*loader next iter", "*queue next iter", "DistributedSampler")

    def check(self, ctx: Context) -> Iterator[Finding]:
        for line, cause in ctx.unreadable_blocks():
            yield ctx.finding(
                line,
                f"The function or statement around this line was not checked: {cause}",
                help="The rest of the file was checked.",
            )
