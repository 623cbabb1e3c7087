"""What a dataset's constructor stores in its attributes, and where its samples read that."""

from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Store, Use, syntax


def place_in(ctx: Context, cls: cst.ClassDef, stack: list[Use]) -> cst.CSTNode | None:
    """Where the class's file shows a read: itself, or the call of a helper from elsewhere.

    None if the read is another dataset's, and is reported in that one's file.
    """
    for index, (node, *_) in enumerate(stack):
        owner = syntax.enclosing_class(node)
        if syntax.module_of(node) is syntax.module_of(cls):
            if index == 0 or owner in ctx.classes.lineage(cls):
                return node
        elif owner and ctx.datasets.is_dataset(owner):
            own = {route.function for route in ctx.reach.construction(owner)}
            if syntax.enclosing_function(stack[0].node) in own:
                return None
    return None


def sample_reads(ctx: Context, cls: cst.ClassDef, *names: str) -> Iterator[Use]:
    """Each use of these attributes of `self` in the code that runs per sample."""
    for route in ctx.reach.sampling(cls):
        owner = syntax.enclosing_class(route.function)
        if route.dataset and owner in ctx.classes.lineage(route.dataset):
            for name in names:
                for use in ctx.dataflow.attributes.in_function(route.function, name):
                    yield Use(use, route)


def is_dropped(store: Store) -> bool:
    """Whether the function that stores the attribute later deletes it, or sets it to None."""
    for later in syntax.attributes_named(store.place, store.name):
        value = syntax.assigned_value(later)
        is_cleared = value is not None and syntax.dotted(value) == "None"
        if is_cleared or any(type(each) is cst.Del for each in syntax.ancestors(later)):
            is_after = syntax.order(later) > syntax.order(store.place)
            if is_after and set(syntax.conditions(later)) <= set(syntax.conditions(store.place)):
                return True
    return False
