"""LL301: a dataset's constructor reads the bulk of the data into memory."""

import os
from collections.abc import Iterator

import libcst as cst

from loaderlint import Content, Context, Finding, Rule, Severity, attempt, naming, syntax

from ..._stored_data import place_in
from .decode_on_access import decode_on_access
from .map_file import map_file
from .preloads import Preload, find_preloads
from .sizes import Size, estimate_size


class OversizedLoad(Rule):
    """A dataset's constructor reads the bulk of the data into memory.

    ## What it reports

    Loads in a dataset's `__init__`, or in its helpers, whose result the dataset keeps.

    - A warning: every file of a corpus is decoded, a whole HDF5 table or Zarr array is copied, or
      the path resolves to a file above `max-load-size` (256 MiB). Paths resolve against the source
      file's folder, then the project root.
    - A note: the samples are taken from one array, video or text corpus whose size the source does
      not show. A pickle counts if samples become tensors, a text file if it is tokenized, and a
      CSV file if its rows are images.

    A load in a helper from another file is reported at the call. It stays silent on paths, labels,
    annotations, vocabularies, statistics and headers, on memory-mapped files, on loads behind a
    flag such as `preload`, and on files known to be small.

    ## Why

    Nothing trains until everything is read, and the data must fit in memory: once for each rank,
    and again for each worker where workers are spawned. A memory-mapped file is read as it is
    used, and all processes share its pages.

    ## Example

    ```python
    import numpy as np
    from torch.utils.data import Dataset


    class Events(Dataset):
        def __init__(self, path):
            self.events = np.load(path)

        def __len__(self):
            return len(self.events)

        def __getitem__(self, index):
            return self.events[index]
    ```

    ## Remedy

    Map an array; for a corpus, keep the paths and decode in `__getitem__`. Mode `"r"` works on a
    file of any size, where mode `"c"` fails on one larger than memory. Copy each sample, as torch
    crashes on writing to a read-only map. `np.asarray` drops the slower `memmap` subclass.

    ```python
    import numpy as np
    from torch.utils.data import Dataset


    class Events(Dataset):
        def __init__(self, path):
            self.events = np.asarray(np.load(path, mmap_mode="r"))

        def __len__(self):
            return len(self.events)

        def __getitem__(self, index):
            return self.events[index].copy()
    ```

    ## Fix safety

    Both fixes are unsafe, because they trade memory for reading later. Both are withheld where the
    program may rewrite or delete the files, and where it is seen to change the data in place.

    `np.load` becomes a read-only map, and each part that is returned or passed on is copied, so a
    caller's change to a sample no longer shows in later ones. Where workers may be spawned, a small
    class has each of them open the map again. The fix is measured where the source does not show a
    path to an `.npy` file. That of `torch.load` is always measured, as it needs torch 2.1 and the
    zip format; torch cannot map a file larger than memory.
    Neither is offered for `.npz` archives, open files, pickled arrays, data that the constructor
    converts, or a dataset for each of many files (each mapping holds a descriptor).

    A list of decoded files that is only indexed and measured becomes a list of paths, decoded on
    access. Every epoch then pays for decoding. It is withheld where the decoding may be random or
    depend on something that changes, and where its errors are caught.

    ## When to ignore it

    Where the data fits in memory with room to spare, and short epochs matter more than start-up.
    """

    code = "LL301"
    name = "oversized-load"
    gate = ("def",)
    reads = "dataset code"

    def check(self, ctx: Context) -> Iterator[Finding]:
        reported: set[cst.CSTNode] = set()
        for cls in ctx.dataset_classes():
            for load in find_preloads(ctx, cls):
                at = _place(ctx, load)
                if at and at not in reported and (severity := _severity(ctx, load)):
                    reported.add(at)
                    yield _finding(ctx, load, at, severity)


def _place(ctx: Context, load: Preload) -> cst.CSTNode | None:
    """Where to report it. A helper that a loop calls for each file is reported at the call."""
    stack = load.read.stack
    in_loop = (e for e in stack if load.loops and syntax.contains(load.loops[0], e.node))
    return place_in(ctx, load.cls, next(in_loop, load.read).stack)


def _severity(ctx: Context, load: Preload) -> Severity | None:
    size = estimate_size(ctx, load)
    if load.size > ctx.settings.max_load_size:
        # The size of an archive says nothing of the labels within it.
        is_member = load.stored_array or any(each.suffix == ".npz" for each in load.files)
        return None if is_member and size is Size.SMALL else Severity.WARNING
    is_known_small = any(each.size is not None for each in load.files) and not load.loops
    if is_known_small or size is Size.SMALL:
        return None
    is_meant = naming.mention(naming.words(load.cls.name), naming.PRELOADING)
    return Severity.WARNING if size is Size.LARGE and not is_meant else Severity.NOTE


def _finding(ctx: Context, load: Preload, at: cst.CSTNode, severity: Severity) -> Finding:
    name, store, _ = load.stores[0]
    holder = f"`self.{name}`" if name else f"`{load.cls.name.value}`"
    cost = "it must fit in memory, once for each rank, and training waits until it is read"
    if severity is Severity.NOTE:
        cost = "if that is large, it costs memory on each rank and delays the start"
    is_apart = syntax.statement_of(store) is not syntax.statement_of(at)
    return ctx.finding(
        at,
        f"The constructor loads {_describe(ctx, load)} into {holder}: {cost}",
        severity=severity,
        remedy=_remedy(load),
        related=[
            (load.read.node, "read here"),
            (load.loops[0] if load.loops else None, "repeated here"),
            (store if is_apart else None, "kept here"),
        ],
        fix=attempt(decode_on_access, ctx, load, at)
        if load.loops
        else attempt(map_file, ctx, load),
    )


def _describe(ctx: Context, load: Preload) -> str:
    if load.size > ctx.settings.max_load_size:
        name = os.path.basename(next(each.path for each in load.files if each.size == load.size))
        part = "a whole table" if load.stored_array else "all"
        return f"{part} of `{name}` ({load.size / 2**20:,.0f} MiB)"
    if load.loops:
        noun = {Content.IMAGE: "image", Content.AUDIO: "recording", Content.VIDEO: "video"}
        is_array = load.stored_array or load.reader == "numpy.frombuffer"
        return f"every {noun.get(load.content, 'array' if is_array else 'file')}"
    if load.source and load.stored_array:
        return f"the whole {load.stored_array} {syntax.quote(load.source)}"
    noun = {Content.VIDEO: "video", Content.TEXT: "corpus"}
    return f"the whole {noun.get(load.content, 'file')}"


def _remedy(load: Preload) -> str:
    if load.stored_array:
        return "open the file in each worker and read one row for each sample"
    if load.loops and load.reader != "numpy.frombuffer":
        return "keep the paths and read each file in `__getitem__`, at some cost to every epoch"
    if load.content in (Content.VIDEO, Content.AUDIO):
        return "decode only the frames that a sample needs"
    if load.content is Content.TEXT:
        return "tokenize it once into an `.npy` file, and memory-map that"
    if load.reader == "torch.load":
        return "load it by its path with `mmap=True`, and convert each sample as it is taken"
    if load.reader == "numpy.load":
        return 'map an `.npy` file with `mmap_mode="r"`, and convert each sample as it is taken'
    return "convert it once to an `.npy` file, and memory-map that"
