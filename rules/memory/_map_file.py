"""The fix that turns `np.load` or `torch.load` into a memory map."""

from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Fix, Kind, Patch, Span, Withheld, attempt, bindings, require, syntax
from loaderlint.provisional import Preload, carriers

from .. import _moved_code
from .._reasons import forbid
from .._sample_index import is_one_position

_ZIP, _PICKLE = b"PK", b"\x80"
_MOST_MAPPINGS = 100
_LARGE = 1 << 30
_OF_ARRAYS = frozenset({"shape", "dtype", "reshape", "transpose", "T"})
_MAPPED_FILE = '''
class _MappedFile:
    """A memory map that a spawned worker opens again, instead of being sent the data."""

    def __init__(self, {parameters}):
        self._args = {arguments}
        self._data = {load}

    def __reduce__(self):
        return _MappedFile, self._args

    def __len__(self):
        return len(self._data)

    def __getitem__(self, index):
        return self._data[index]
'''
_DELEGATION = """
    def __getattr__(self, name):
        return getattr(self._data, name)
"""


class _Mapped(NamedTuple):
    call: cst.Call
    path: cst.CSTNode
    replaced: cst.CSTNode
    """The call, or its conversion to a tensor."""


def map_file(ctx: Context, cls: cst.ClassDef, load: Preload) -> Fix:
    call, path = load.start.node, load.source
    if type(call) is not cst.Call or not path or load.reader not in ("numpy.load", "torch.load"):
        raise Withheld("only what `np.load` or `torch.load` reads can be mapped")
    require(ctx.is_here(call), "the file is read in another module")
    require(not any(arg.star for arg in call.args), "the load's arguments are not all shown")
    conditions = _path_conditions(ctx, load, path)
    _require_few_mappings(ctx, load)
    views = ctx.storage.views_of(load.start)
    stays_mapped = {each.place for each in load.kept} <= {each.place for each in views.kept}
    require(stays_mapped, "the constructor converts the data, which reads all of it")
    forbid(next(filter(_is_gathered, views.nodes), None), "copies the rows that it picks")
    forbid(ctx.storage.write_to(load.start), "changes the data in place")
    writer = ctx.storage.file_writes.after(call, load.reader, path, load.start.route.frame)
    forbid(writer, "may change the file while it is mapped")

    names = dict.fromkeys(each.name for each in views.kept if each.name)
    uses = [use for name in names for use in ctx.storage.attributes.of(cls, name)]
    reads = [each for each in uses if not syntax.is_target(each)]
    for held in (each for name in names for each in ctx.storage.sample_reads(cls, name)):
        forbid(ctx.storage.write_to(held), "changes the data in place")
    stores = [each for each in uses if syntax.is_target(each)]
    forbid(next(filter(carriers.is_changed_in_place, stores), None), "changes the data in place")
    patch = ctx.patch()
    mapped = _Mapped(call, path, call)
    if load.reader == "torch.load":
        conditions += _torch_conditions(ctx, call, load)
        message = "Memory-map the file, copy-on-write"
    else:
        conditions = _numpy_conditions(ctx, call, load, path, [*views.nodes, *reads]) or conditions
        stored = [value for each in stores if (value := syntax.assigned_value(each))]
        for name in names:
            is_set = ctx.values.escapes.is_set_elsewhere(cls, name)
            require(not is_set, f"other code may set `{name}` to something that is no array")
        if len(stores) == len(stored) == 1 and _is_conversion(ctx, stored[0], call):
            mapped = mapped._replace(replaced=stored[0])
            conditions += _convert_samples(ctx, patch, reads)
            is_copied = True
        else:
            writable = next(ctx.storage.aliasing.exposures(call, ignored=stored), None)
            forbid(writable, "needs an array that can be written to")
            other = next((each for each in stores if not _stores_array(ctx, each)), None)
            forbid(other, "may store something that is no array")
            is_copied = _copy_samples(ctx, patch, reads, stored)
        message = "Memory-map the file" + (", and copy each sample out of it" if is_copied else "")
    if _may_be_pickled(ctx, cls):
        _reopen_in_workers(ctx, patch, load, mapped, reads)
    else:
        patch.replace(mapped.replaced, _mapping(ctx, patch, call, path, {}))
    return patch.fix(message, safe=False, only_if=conditions)


def _stores_array(ctx: Context, store: cst.CSTNode) -> bool:
    value = syntax.assigned_value(store)
    is_mapped = value is not None and syntax.last_name(value).startswith("_MappedFile")
    return is_mapped or ctx.value(value or store).surely(Kind.ARRAY, Kind.NONE)


def _is_conversion(ctx: Context, value: cst.CSTNode, call: cst.Call) -> bool:
    is_wrapped = type(value) is cst.Call and [each.value for each in value.args] == [call]
    return is_wrapped and ctx.library_name(value) == "torch.from_numpy"


def _convert_samples(ctx: Context, patch: Patch, reads: list[cst.CSTNode]) -> list[str]:
    """A tensor cannot be read-only, so each sample becomes one in place of the whole."""
    conditions = []
    for use in reads:
        above = syntax.parent(use)
        if type(above) is cst.Subscript and ctx.is_here(use):
            parts = [each.slice for each in above.slice]
            for index in (each.value for each in parts if type(each) is cst.Index):
                if not is_one_position(ctx, index):
                    conditions.append(f"{syntax.quote(index)} is an integer")
            start, end = syntax.span(above)
            patch.replace(Span(start, start), f"{patch.library('torch', use)}.as_tensor(")
            patch.replace(Span(end, end), '.copy("K"))')
        elif not _is_measured(use):
            forbid(use, "needs a tensor, which cannot be read-only")
    return conditions


def _is_measured(use: cst.CSTNode) -> bool:
    above = syntax.parent(use)
    call = syntax.parent(above) if type(above) is cst.Arg else None
    return type(call) is cst.Call and syntax.dotted(call.func) == "len"


def _mapping(
    ctx: Context, patch: Patch, call: cst.Call, path: cst.CSTNode, renamed: dict[cst.CSTNode, str]
) -> str:
    """The call, changed to map the file."""
    is_numpy = ctx.library_name(call) == "numpy.load"
    keyword, value = ("mmap_mode", '"r"') if is_numpy else ("mmap", "True")
    new = dict(renamed)
    if not is_numpy and not ctx.value(path).surely(Kind.STRING):
        # Before 2.3, torch maps only a `str`.
        new[path] = f"str({renamed.get(path) or syntax.text(path)})"
    if given := syntax.argument(call, keyword):
        new[given] = value
    else:
        last = call.args[-1].value
        text = new.get(last) or _moved_code.rewritten(patch, last, new)
        new = {old: each for old, each in new.items() if not syntax.contains(last, old)}
        new[last] = f"{text}, {keyword}={value}"
    mapped = _moved_code.rewritten(patch, call, new)
    # `np.asarray` drops the `memmap` subclass, which is slower and would show in samples.
    mapped = f"{patch.library('numpy', call, alias='np')}.asarray({mapped})" if is_numpy else mapped
    return mapped if renamed else mapped.replace("\n", "\n" + patch.indent_of(call))


def _copy_samples(
    ctx: Context, patch: Patch, reads: list[cst.CSTNode], stored: list[cst.BaseExpression]
) -> bool:
    """Copy each part that other code may write to, as a read-only map would not let it."""
    aliasing = ctx.storage.aliasing
    parts = [part for each in reads for part in aliasing.parts_to_copy(each, ignored=stored)]
    for part in dict.fromkeys(parts):
        if type(part) is not cst.Subscript or not ctx.is_here(part) or part in stored:
            exposed = next(aliasing.exposures(part, ignored=stored), part)
            forbid(exposed, "needs an array that can be written to")
        end = syntax.span(part).end
        patch.replace(Span(end, end), '.copy("K")')
    return bool(parts)


def _may_be_pickled(ctx: Context, cls: cst.ClassDef) -> bool:
    """False where every loader is seen, and either has no workers or forks them."""
    workers, loaders = ctx.workers, ctx.workers.loaders_over(cls)
    return (
        not loaders
        or workers.may_be_loaded_unseen(cls)
        or any(
            workers.of_loader(each) is not False
            and (
                not each.node
                or workers.spawning.start_method(each, ctx.settings.start_method) != "fork"
            )
            for each in loaders
        )
    )


def _reopen_in_workers(
    ctx: Context, patch: Patch, load: Preload, mapped: _Mapped, reads: list[cst.CSTNode]
) -> None:
    """Keep the map in an object that is pickled as its path."""
    call, path, replaced = mapped
    copied = "spawned workers would each be sent a copy of the map"
    places = [each.place for each in ctx.storage.views_of(load.start).kept]
    value = syntax.assigned_value(places[0]) if len(places) == 1 else None
    if value is None or not syntax.contains(value, call) or len(syntax.targets_of(value)) > 1:
        raise Withheld(f"{copied}, as it is not simply stored in one attribute")
    forbid(
        next((e for e in reads if not _is_delegated(e)), None),
        f"needs the data itself, and {copied}",
    )
    _moved_code.require_no_local_import([value], load.start.route.function)
    inputs = _moved_code.inputs(ctx, [value], path)
    for each in inputs.renamed:
        is_plain = each is path or not ctx.value(each).may_be(Kind.LIST, Kind.DICT, Kind.ARRAY)
        require(is_plain, f"{copied}, or {syntax.quote(each)}, which may have changed by then")
    outer = {e: name for e, name in inputs.renamed.items() if not syntax.contains(call, e)}
    mapping = _mapping(ctx, patch, call, path, inputs.renamed)
    names = list(inputs.arguments)
    code = _MAPPED_FILE.format(
        parameters=", ".join(names),
        arguments=f"({names[0]},)" if len(names) == 1 else ", ".join(names),
        load=_moved_code.rewritten(patch, value, {**outer, replaced: mapping}),
    )
    if any(type(syntax.parent(each)) is cst.Attribute for each in reads):
        code += _DELEGATION
    name = patch.helper("_MappedFile", code, call)
    patch.replace(value, f"{name}({', '.join(inputs.arguments.values())})")


def _is_delegated(use: cst.CSTNode) -> bool:
    """Whether it is indexed, measured or asked for a member, which a stand-in can pass on."""
    is_member = type(syntax.parent(use)) in (cst.Subscript, cst.Attribute)
    return _is_measured(use) or (is_member and not carriers.is_changed_in_place(use))


def _path_conditions(ctx: Context, load: Preload, path: cst.CSTNode) -> list[str]:
    """Open files and buffers cannot be mapped."""
    found = ctx.value(path)
    targets = bindings.reaching(path) if type(path) is cst.Name else []
    is_open = any(type(syntax.parent(each)) is cst.AsName for each in targets)
    is_open |= type(path) is cst.Call and syntax.last_name(path) in ("open", "extractfile")
    is_open |= any(each.kind is Kind.FILE or each.name == "io.BytesIO" for each in found)
    require(not is_open, f"{syntax.quote(path)} is an open file, and only a path can be mapped")
    is_path = found.surely(Kind.STRING, Kind.PATH) or type(path) is cst.BinaryOperation
    return [] if is_path else [f"{syntax.quote(path)} is a path"]


def _require_few_mappings(ctx: Context, load: Preload) -> None:
    """A helper's other callers may not want a mapping, and each mapping holds a descriptor."""
    *helpers, constructor = (step.route.function for step in load.steps)
    for each in helpers:
        is_shared = not syntax.owner_class(each) and len(ctx.calls.callers(each)) > 1
        require(not is_shared, f"`{syntax.function_name(each)}` has other callers")
    sites = (site.call for site in ctx.calls.callers(constructor))
    loops = (loop for call in sites for loop in syntax.enclosing_loops(call)[:1])
    passes = (ctx.loops.passes(loop) for loop in loops)
    require(
        all(each is not None and each <= _MOST_MAPPINGS for each in passes),
        "the dataset is built in a loop, and each mapping holds a file descriptor",
    )


def _is_gathered(view: cst.CSTNode) -> bool:
    index = syntax.single_index(view) if type(view) is cst.Subscript else None
    if index is None or type(index) in (cst.SimpleString, cst.Integer):
        return False
    is_kept = any(type(each) is cst.Attribute for each in syntax.targets_of(view))
    return is_kept and syntax.last_name(index) not in ("split", "key", "mode")


def _torch_conditions(ctx: Context, call: cst.Call, load: Preload) -> list[str]:
    require(ctx.project_allows("torch", "2.1"), "the project pins a torch that lacks `mmap=True`")
    device = syntax.argument(call, "map_location", 1)
    require(not device or "cpu" in syntax.text(device), "the data is loaded onto another device")
    is_legacy = any(each.starts_with(_PICKLE) for each in load.files)
    is_legacy |= "_use_new_zipfile_serialization" in ctx.document.text
    require(not is_legacy, "torch cannot map a file in its legacy format")
    if (size := max((each.size or 0 for each in load.files), default=0)) > _LARGE:
        import psutil

        fits = size < psutil.virtual_memory().total
        require(fits, "torch cannot map a file that is larger than memory, as NumPy can")
    is_zip = all(each.starts_with(_ZIP) for each in load.files)
    return ["torch is 2.1 or later", *([] if is_zip else ["the file is in its zip format"])]


def _numpy_conditions(
    ctx: Context, call: cst.Call, load: Preload, path: cst.CSTNode, uses: list[cst.CSTNode]
) -> list[str]:
    pickled = syntax.argument(call, "allow_pickle", 2)
    require(not pickled or ctx.value(pickled).truth is False, "pickled objects cannot be mapped")
    require(len(syntax.positional(call)) < 2, "the load is given a mode by position")
    subscripts = [above for use in uses if type(above := syntax.parent(use)) is cst.Subscript]
    indices = [syntax.single_index(each) for each in subscripts]
    if {each.suffix for each in load.files} == {".npy"}:
        if not any(each.starts_with(_ZIP) for each in load.files):
            return []
    is_archive = any(each.suffix == ".npz" or each.starts_with(_ZIP) for each in load.files)
    is_archive |= any(each and ctx.value(each).may_be(Kind.STRING) for each in indices)
    require(not is_archive, "an `.npz` archive cannot be mapped")
    # What works only on an array shows that it is one, if the load itself is used that way.
    for above in (syntax.parent(use) for use in uses if _is_result(ctx, use, call)):
        if type(above) is cst.Attribute and above.attr.value in _OF_ARRAYS:
            return []
        if type(above) is cst.Subscript:
            index = syntax.single_index(above)
            if index is None or attempt(is_one_position, ctx, index) is not False:
                return []
    return [f"{syntax.quote(path)} names an `.npy` file"]


def _is_result(ctx: Context, use: cst.CSTNode, call: cst.Call) -> bool:
    return any(each.node is call for each in ctx.value(use))
