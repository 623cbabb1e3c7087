"""The fix that makes a kept file a property, opened on first use in each process."""

import libcst as cst

from loaderlint import Context, Fix, Kind, Span, syntax
from loaderlint.provisional import Handle

from .. import _moved_code

_HELPER = '''
class _PerProcess:
    """Opens a file once in each process, so that workers neither share nor pickle it."""

    def __init__(self, opener, *args, **kwargs):
        self._open = {functools}.partial(opener, *args, **kwargs)
        self._opened = {{}}

    def __getstate__(self):
        return {{"_open": self._open, "_opened": {{}}}}

    def get(self):
        process = {os}.getpid()
        if process not in self._opened:
            self._opened[process] = self._open()
        return self._opened[process]
'''
_BY_NAME = ("h5py.File", "zipfile.ZipFile", "tarfile.open", "numpy.load", "decord.VideoReader")
_SEEKS = frozenset({"seek", "set"})


def open_per_process(
    ctx: Context, cls: cst.ClassDef, handle: Handle, *, corrects_data: bool
) -> Fix | None:
    call = handle.opened.call
    method = syntax.enclosing_function(call)
    if method is None or syntax.owner_class(method) is not cls or not _can_reopen(ctx, handle):
        return None
    stores = [each.place for each in handle.kept]
    if syntax.targets_of(call) != stores[:1] or not all(
        _is_sole_store(ctx, cls, s) for s in stores
    ):
        return None
    if not all(_is_table_of(each, stores[0]) for each in stores[1:]):
        return None

    patch = ctx.patch()
    modules = {name: patch.library(name, call) for name in ("functools", "os")}
    helper = patch.helper("_PerProcess", _HELPER.format(**modules), call)
    this, name = syntax.dotted(stores[0]).split(".")
    holder = f"{this}.{patch.fresh_name('_' + name.strip('_'))}"
    patch.replace(stores[0], holder)
    opener = syntax.span(call.func)
    after = ctx.document.text.index("(", opener.end) + 1
    gap = "" if not call.args else "," if ctx.document.text[after] == "\n" else ", "
    patch.replace(Span(opener.start, after), f"{helper}({syntax.text(call.func)}{gap}")
    properties = {name: f"{holder}.get()"}
    for store in stores[1:]:
        properties[syntax.last_name(store)] = syntax.text(syntax.assigned_value(store) or store)
        patch.remove_statement(store)
    code = (
        f"@property\ndef {each}({this}):\n    return {value}" for each, value in properties.items()
    )
    _moved_code.add_methods(patch, method, *code)
    return patch.fix(
        "Open it on first use in each process",
        safe=False,
        resamples=handle.has_offset,
        corrects_data=corrects_data,
    )


def _can_reopen(ctx: Context, handle: Handle) -> bool:
    """Whether a second opening, at position zero, gives each sample what the first was to give."""
    opened = handle.opened
    if opened.name.startswith("lmdb.") or opened.source is None:
        return False
    if ctx.value(opened.source).may_be(Kind.FILE) or opened.call.lpar:
        return False
    if opened.name in _BY_NAME:
        return not any(type(syntax.parent(use)) is cst.For for use in handle.uses)
    return any(syntax.last_name(syntax.parent(use) or use) in _SEEKS for use in handle.uses)


def _is_sole_store(ctx: Context, cls: cst.ClassDef, store: cst.CSTNode) -> bool:
    """A property cannot be assigned to, and exists whether or not the store has run."""
    name = syntax.last_name(store)
    line = syntax.statement_of(store)
    classes = (cls, *ctx.classes.subclasses(cls))
    stores = {each for related in classes for each in ctx.classes.stores(related, name)}
    is_lone = len(syntax.walk(line, cst.AssignTarget)) == 1 and not syntax.enclosing_loops(store)
    is_assigned = type(syntax.parent(store)) is cst.AssignTarget
    return stores == {store} and is_lone and is_assigned and not ctx.classes.defines(cls, name)


def _is_table_of(store: cst.CSTNode, file: cst.CSTNode) -> bool:
    """`self.images = self.file["images"]`."""
    value = syntax.assigned_value(store)
    while type(value) is cst.Subscript and type(syntax.single_index(value)) is cst.SimpleString:
        value = value.value
    return value is not None and syntax.same(value, file) and not syntax.conditions(store)
