"""LL202: the same file, tokenizer, model or resampler is loaded for every sample."""

from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Fix, Route, Rule, Severity, attempt, require, syntax

from .load_once import load_once
from .reloads import Reload, find_reload


class ReloadPerItem(Rule):
    """The same file, tokenizer, model or resampler is loaded again for every sample.

    ## What it reports

    A load in per-sample code whose arguments do not depend on the sample: a whole file, a whole
    HDF5 table or Zarr array, a member of an `.npz` or zip archive, a tokenizer, a model or an audio
    resampler. Collate functions are checked too, where the cost is paid for every batch.
    A load that only some samples need, such as a resampler for those of another rate, is a note.

    It stays silent on a file for each sample, on memory-mapped files, on reading one HDF5 row, on
    lazy caches, and on a stand-in for a sample that is missing.

    ## Why

    Reading and parsing a whole file to take one row costs far more than the row. An `.npz` archive
    hides this: `archive["x"]` reads all of `x` each time, and `mmap_mode` is ignored.

    ## Example

    ```python
    import numpy as np
    from torch.utils.data import Dataset


    class Features(Dataset):
        def __init__(self, path):
            self.path = path

        def __getitem__(self, index):
            return np.load(self.path)[index]
    ```

    ## Remedy

    Load it once: in `__init__`, or on first use. Map it if it is large.

    ```python
    import numpy as np
    from torch.utils.data import Dataset


    class Features(Dataset):
        def __init__(self, path):
            self.features = np.load(path, mmap_mode="c")

        def __getitem__(self, index):
            return self.features[index]
    ```

    ## Fix safety

    Unsafe. The load moves into a cached function, so each process does it once for each path, and
    the data then stays in memory. Whatever part of it is returned or passed on is copied first. A
    model is built once, and so draws its random numbers once. The fix is measured where it rests on
    a type: that of a cache key, of what `torch.load` gives, or of the file that `np.load` opens.

    It is withheld where the program may rewrite or delete the file, where a sample is seen to
    change what was loaded, where a model or tokenizer is handed to other code, and where the result
    keeps the file open, as `Image.open` does.

    ## When to ignore it

    Where another process rewrites the file while training runs.
    """

    code = "LL202"
    name = "reload-per-item"
    gate = ("def", "lambda")
    reads = "dataset code"

    def check(self, ctx: Context) -> Iterator[Finding]:
        kinds: tuple[type[cst.Call | cst.Subscript], ...] = (cst.Call, cst.Subscript)
        for node, routes in dict([*ctx.collate_nodes(*kinds), *ctx.sample_nodes(*kinds)]).items():
            found = [(each, route) for route in routes if (each := find_reload(ctx, node, route))]
            if not found:
                continue
            reload, route = found[0]
            unit = "sample" if route.dataset else "batch"
            verb = "builds a new" if reload.noun == "resampler" else "loads the whole"
            if reload.noun in ("model", "tokenizer"):
                verb = "loads the"
            remedy = "do it once, in `__init__` or on first use"
            if reload.noun == "archive member" and not reload.is_cacheable:
                remedy = "save each member as an `.npy` file, and memory-map those"
            yield ctx.finding(
                node,
                f"{syntax.quote(node)} {verb} {reload.noun} for every {unit}"
                + ("" if reload.is_certain else " that needs it"),
                severity=Severity.WARNING if reload.is_certain else Severity.NOTE,
                remedy=remedy,
                related=[(route.site, "reached through this call")],
                fix=attempt(_fix, ctx, found, len(routes)),
            )


def _fix(ctx: Context, found: list[tuple[Reload, Route]], routes: int) -> Fix:
    """The fix, if it suits every dataset that runs this code."""
    require(len(found) == routes, "another dataset loads something else here for each sample")
    fixes = [load_once(ctx, reload, route) for reload, route in found]
    return max(fixes, key=lambda fix: fix.is_measured)
