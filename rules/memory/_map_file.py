"""The fix that turns `np.load` or `torch.load` into a copy-on-write mapping."""

import libcst as cst

from loaderlint import Context, Fix, Kind, Patch, Span, bindings, syntax
from loaderlint.provisional import Preload, carriers

_ZIP, _PICKLE = b"PK", b"\x80"
_MOST_MAPPINGS = 100
_REWRITING = frozenset({"save", "remove", "unlink", "rmtree", "TemporaryDirectory"})
_OF_ARRAYS = frozenset({"shape", "dtype", "reshape", "transpose", "T", "from_numpy", "as_tensor"})


def map_file(ctx: Context, cls: cst.ClassDef, load: Preload) -> Fix | None:
    start = load.start
    call = start.node
    if type(call) is not cst.Call or load.reader not in ("numpy.load", "torch.load"):
        return None
    if not ctx.is_here(call) or any(arg.star for arg in call.args) or not _has_path(ctx, load):
        return None
    if _serves_many(ctx, load):
        return None
    views = ctx.storage.views_of(start)
    stays_mapped = {each.place for each in load.kept} <= {each.place for each in views.kept}
    if not stays_mapped or any(map(_is_copied_or_changed, views.nodes)):
        return None
    calls = syntax.walk(start.route.function, cst.Call)
    if any(syntax.last_name(each) in _REWRITING for each in calls) or _is_spawned(ctx, cls):
        return None
    patch = ctx.patch()
    if load.reader == "torch.load":
        if not _torch_can_map(ctx, call, load):
            return None
        _set(patch, call, "mmap", "True")
    else:
        uses = [u.node for each in load.kept for u in ctx.storage.sample_reads(cls, each.name)]
        if not _numpy_can_map(ctx, call, load, [*views.nodes, *uses]):
            return None
        _set(patch, call, "mmap_mode", '"c"')
        outer = syntax.parent(syntax.parent(call) or call)
        is_wrapped = type(outer) is cst.Call and syntax.last_name(outer) in (
            "from_numpy",
            "asarray",
        )
        if not is_wrapped and _is_one_array(ctx, load, [*views.nodes, *uses]):
            begin, end = syntax.span(call)
            patch.replace(
                Span(begin, begin), f"{patch.library('numpy', call, alias='np')}.asarray("
            )
            patch.replace(Span(end, end), ")")
    return patch.fix("Memory-map the file, copy-on-write", safe=False)


def _set(patch: Patch, call: cst.Call, keyword: str, value: str) -> None:
    if given := syntax.argument(call, keyword):
        patch.replace(given, value)
    else:
        patch.add_argument(call, f"{keyword}={value}")


def _has_path(ctx: Context, load: Preload) -> bool:
    """Open files and buffers cannot be mapped."""
    if load.source is None:
        return False
    if type(load.source) is cst.Name:
        targets = bindings.reaching(load.source)
        if any(type(syntax.parent(each)) is cst.AsName for each in targets):
            return False
    if type(load.source) is cst.Call and syntax.last_name(load.source) in ("open", "extractfile"):
        return False
    return not any(v.kind is Kind.FILE or v.name == "io.BytesIO" for v in ctx.value(load.source))


def _serves_many(ctx: Context, load: Preload) -> bool:
    """A helper's other callers may not want a mapping, and each mapping holds a descriptor."""
    *helpers, constructor = (step.route.function for step in load.steps)
    if any(len(ctx.calls.callers(each)) > 1 for each in helpers if not syntax.owner_class(each)):
        return True
    sites = (site.call for site in ctx.calls.callers(constructor))
    loops = (loop for call in sites for loop in syntax.enclosing_loops(call)[:1])
    passes = (ctx.loops.passes(loop) for loop in loops)
    return any(each is None or each > _MOST_MAPPINGS for each in passes)


def _is_copied_or_changed(view: cst.CSTNode) -> bool:
    """Changed pages become private, and so do the rows that a shuffled index picks."""
    index = syntax.single_index(view) if type(view) is cst.Subscript else None
    is_gather = index is not None and type(index) not in (cst.SimpleString, cst.Integer)
    is_kept = any(type(each) is cst.Attribute for each in syntax.targets_of(view))
    is_on_key = index is not None and syntax.last_name(index) in ("split", "key", "mode")
    return carriers.is_changed_in_place(view) or (is_gather and is_kept and not is_on_key)


def _is_spawned(ctx: Context, cls: cst.ClassDef) -> bool:
    is_copied = ctx.storage.start_method(cls, ctx.settings.start_method) in ("spawn", "forkserver")
    return is_copied and ctx.workers.of_dataset(cls).has_workers is not False


def _torch_can_map(ctx: Context, call: cst.Call, load: Preload) -> bool:
    device = syntax.argument(call, "map_location", 1)
    if device is not None and "cpu" not in syntax.text(device):
        return False
    is_legacy = any(each.starts_with(_PICKLE) for each in load.files)
    return not is_legacy and "_use_new_zipfile_serialization" not in ctx.document.text


def _numpy_can_map(ctx: Context, call: cst.Call, load: Preload, uses: list[cst.CSTNode]) -> bool:
    pickled = syntax.argument(call, "allow_pickle", 2)
    if (pickled and ctx.value(pickled).truth is not False) or len(syntax.positional(call)) > 1:
        return False
    if any(each.suffix == ".npz" or each.starts_with(_ZIP) for each in load.files):
        return False
    return _is_npy(load) or not any(ctx.value(i).may_be(Kind.STRING) for i in _indices(uses))


def _is_npy(load: Preload) -> bool:
    suffixes = {each.suffix for each in load.files}
    return suffixes - {""} == {".npy"}


def _is_one_array(ctx: Context, load: Preload, uses: list[cst.CSTNode]) -> bool:
    """Whether it is surely no archive, which `np.asarray` would turn into a list of names."""
    for use in uses:
        above = syntax.parent(use)
        if type(above) is cst.Attribute and above.attr.value in _OF_ARRAYS:
            return True
        if type(above) is cst.Subscript and syntax.single_index(above) is None:
            return True
    names = (each for each in _indices(uses) if type(each) is cst.Name)
    targets = (target for name in names for target in bindings.reaching(name))
    return _is_npy(load) or any(map(_is_sample_index, targets))


def _is_sample_index(name: cst.Name) -> bool:
    function = syntax.enclosing_function(name)
    is_parameter = type(syntax.parent(name)) is cst.Param
    return is_parameter and function is not None and syntax.function_name(function) == "__getitem__"


def _indices(uses: list[cst.CSTNode]) -> list[cst.BaseExpression]:
    subscripts = (above for use in uses if type(above := syntax.parent(use)) is cst.Subscript)
    return [index for each in subscripts if (index := syntax.single_index(each))]
