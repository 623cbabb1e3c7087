"""LL205: a tensor is built from a list of NumPy arrays."""

import re
from collections.abc import Iterator
from itertools import chain

import libcst as cst

from loaderlint import Context, Finding, Kind, Rule, attempt, syntax

from .array_lists import list_items
from .stack_first import stack_first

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

    Safe where every item is proven to be an array of one known dtype. An empty list, or one of
    empty arrays, is left to torch, which gives it another dtype or shape than NumPy. Otherwise it
    is unsafe, as it inserts a helper that joins the arrays only if they are alike and hold numbers.

    It is measured where an integer tensor is made from arrays of unknown dtype. It is withheld
    where torch would raise for a number that does not fit the dtype, which an array would silently
    wrap, and where the dtypes are known to differ.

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
            items = list_items(ctx, listed, routes[0])
            if items.seems(Kind.ARRAY) and all(map(ctx.values.layouts.has_dimensions, items.known)):
                reported.add(call)
                yield ctx.finding(
                    call,
                    f"{syntax.quote(listed)} is a list of NumPy arrays, which "
                    f"{syntax.quote(call.func)} converts one number at a time",
                    help="Join the arrays with `np.array` or `np.stack` first.",
                    remedy="join them with `np.array` first, and name the dtype",
                    fix=attempt(stack_first, ctx, call, listed, routes),
                )
