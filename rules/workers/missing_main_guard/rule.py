from collections.abc import Iterator

from loaderlint import Context, Finding, Rule, Severity, syntax

from .import_time import ImportTimePasses


class MissingMainGuard(Rule):
    """A loader with workers is iterated while its script is imported.

    ## What it reports

    The first pass over a loader with workers that a script starts outside
    `if __name__ == "__main__":`, directly or through a call. It is a note, or an error where the
    source or the `start-method` setting shows that workers are not forked.

    It stays silent in notebooks, without workers, and where they are known to be forked.

    ## Why

    A worker that is not forked imports the script again. Without the guard it runs the training
    code too, tries to start workers of its own, and fails with "An attempt has been made to start a
    new process". That is so on macOS and Windows, and on Linux from Python 3.14.

    ## Example

    ```python
    from torch.utils.data import DataLoader

    loader = DataLoader(range(100), batch_size=8, num_workers=2)
    for batch in loader:
        print(batch)
    ```

    ## Remedy

    Put what the script does under the guard, and leave its definitions outside.

    ```python
    from torch.utils.data import DataLoader

    if __name__ == "__main__":
        loader = DataLoader(range(100), batch_size=8, num_workers=2)
        for batch in loader:
            print(batch)
    ```

    ## Fix safety

    There is no fix: the workers may need some of the script's top-level names.

    ## When to ignore it

    Where workers are always forked. `start-method = "fork"` in the settings says so once.
    """

    code = "LL409"
    name = "missing-main-guard"
    gate = ()
    reads = "loader code"

    def check(self, ctx: Context) -> Iterator[Finding]:
        if ctx.document.is_notebook:
            return
        for node, loader in ImportTimePasses(ctx).passes_at_import(ctx.document.path):
            has_workers = ctx.workers.of_loader(loader)
            if has_workers is False or ctx.workers.is_off_by_default(loader):
                continue
            method = ctx.spawning.start_method(loader, ctx.settings.start_method)
            if method == "fork":
                continue
            where = f"started by {method}" if method else "on macOS, Windows or Python 3.14"
            yield ctx.finding(
                node,
                f"{syntax.quote(node)} starts workers on import: {where} they run this script"
                " again and fail",
                severity=Severity.ERROR if method and has_workers else Severity.NOTE,
                help='Put what the script does under `if __name__ == "__main__":`.',
                related=[(loader.call, "loader built here")],
            )
            return
