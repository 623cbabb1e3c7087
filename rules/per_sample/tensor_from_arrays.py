import re
from collections.abc import Iterator
from itertools import chain

import libcst as cst

from loaderlint import Context, Finding, Fix, Route, Rule, syntax
from loaderlint.provisional import Layout

_CONSTRUCTOR = re.compile(r"tensor|as_tensor|asarray|(?:[A-Z][a-z]+)?Tensor")


class TensorFromArrays(Rule):
    """A tensor is built from a list of NumPy arrays.

    ## What it reports

    `torch.tensor`, `torch.as_tensor`, `torch.FloatTensor` and the like, given a list or tuple of
    arrays, for every sample or in a collate function. It stays silent on lists of numbers, also of
    NumPy's.

    ## Why

    torch treats the list as nested sequences, and converts every number of every array through a
    Python object. NumPy copies each array as one block.

    ## Example

    ```python
    import numpy as np
    import torch
    from torch.utils.data import Dataset


    class Clips(Dataset):
        def __getitem__(self, index):
            frames = [np.load(path) for path in self.paths[index]]
            return torch.tensor(frames, dtype=torch.float32)
    ```

    ## Remedy

    Make one array first.

    ```python
    import numpy as np
    import torch
    from torch.utils.data import Dataset


    class Clips(Dataset):
        def __getitem__(self, index):
            frames = [np.load(path) for path in self.paths[index]]
            return torch.tensor(np.array(frames), dtype=torch.float32)
    ```

    ## Fix safety

    Safe where every item is proven to be an array, and either the call names a dtype or the arrays
    share a known one and the list cannot be empty. Otherwise unsafe: NumPy makes float64 of an
    empty list, and of int64 beside float32, where torch makes float32. It is withheld where the
    dtypes are known to differ and the call names none.

    ## When to ignore it

    Where the arrays hold only a few numbers in all.
    """

    code = "LL205"
    name = "tensor-from-arrays"
    gate = ("tensor", "as_tensor", "torch asarray", "*Tensor")
    reads = "dataset code"

    def check(self, ctx: Context) -> Iterator[Finding]:
        reported = set()
        for call, routes in chain(ctx.sample_nodes(cst.Call), ctx.collate_nodes(cst.Call)):
            if call in reported or not _CONSTRUCTOR.fullmatch(syntax.last_name(call)):
                continue
            listed = syntax.argument(call, "data", 0)
            if listed is None or ctx.library_name(call).rpartition(".")[0] != "torch":
                continue
            if rows := ctx.arrays.lists.rows(listed, routes[0]):
                reported.add(call)
                fix = _stack_first(ctx, call, listed, rows, routes)
                yield ctx.finding(
                    call,
                    f"{syntax.quote(listed)} is a list of NumPy arrays, which "
                    f"{syntax.quote(call.func)} converts one number at a time"
                    + ("" if fix else "; join them with `np.array` first, and name the dtype"),
                    help="Join the arrays with `np.array` or `np.stack` first.",
                    fix=fix,
                )


def _stack_first(
    ctx: Context, call: cst.Call, listed: cst.CSTNode, rows: list[Layout], routes: list[Route]
) -> Fix | None:
    names_dtype = syntax.last_name(call).endswith("Tensor") or bool(syntax.argument(call, "dtype"))
    dtypes = {each.dtype for each in rows}
    if not names_dtype and len(dtypes - {""}) > 1:
        return None
    is_filled = ctx.arrays.lists.is_from_batch(listed, routes[0]) or all(
        ctx.containers.length(each) for each in ctx.value(listed)
    )
    patch = ctx.patch()
    text = syntax.text(listed)
    stacked = f"{patch.library('numpy', call, alias='np')}.array({text})"
    if not (names_dtype or is_filled) and type(listed) is cst.Name:
        stacked, is_filled = f"{stacked} if {text} else []", True
    patch.replace(listed, stacked)
    is_proven = len(routes) == 1 and all(each.is_proven for each in rows)
    is_exact = names_dtype or (is_filled and "" not in dtypes)
    return patch.fix("Join the arrays in NumPy first", safe=is_proven and is_exact)
