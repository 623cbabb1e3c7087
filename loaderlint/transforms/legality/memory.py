"""Legality of memory: what the loop stores into is a plain array that nothing else aliases."""

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.aliasing.overlap import Overlap, Overlaps
from loaderlint.analysis.calls.handlers import Handlers, Search
from loaderlint.transforms.legality.assumptions import Assumptions
from loaderlint.transforms.legality.dependences import inputs
from loaderlint.transforms.loop_form.nodes import LoopForm, Outer, walk
from loaderlint.transforms.withholding import Withheld, require


def check_targets(form: LoopForm, overlaps: Overlaps) -> None:
    """Each store is into a plain array in main memory, whose elements are distinct."""
    for array in (each.array for each in form.stored):
        node, name = array.node, array.quoted
        is_shaped = array.type.is_array and array.type.arrays.has_dimensions(node)
        require(array.type.layout.is_array or is_shaped, f"{name} is not known to be an array")
        require(syntax.dotted(node), f"{name} is not a plain variable or attribute")
        require(not overlaps.may_overlap_itself(node), f"elements of {name} may share memory")
        made = syntax.text(bindings.origin_of(node) or node)
        is_plain = not any(word in made for word in ("device", "cuda", "requires_grad"))
        require(is_plain, f"{name} may be on a GPU, or need gradients")


def check_aliases(form: LoopForm, overlaps: Overlaps, assumptions: Assumptions) -> None:
    """Nothing read shares memory with a target. Widening has first said which are numbers."""
    accesses, invariants = inputs(form)
    numbers = {each.number for each in assumptions.conditions}
    numbers |= {bound.quoted for each in form.inductions for bound in each.bounds}
    others = [each.array for each in accesses]
    for each in walk(invariants):
        is_number = each.quoted in numbers and not each.type.layout.is_array
        others += [each] if isinstance(each, Outer) and not (each.is_measured or is_number) else []
    for array in (each.array for each in form.stored):
        for other in others:
            if other.type.may_hold_arrays and not syntax.same(array.node, other.node):
                both = " and ".join(sorted([array.quoted, other.quoted]))
                overlap = overlaps.overlap(array.node, other.node, form.loop)
                require(overlap is not Overlap.LIKELY, f"{both} may share memory")
                if overlap is Overlap.UNKNOWN:
                    assumptions.assume(f"{both} share no memory")


def check_handlers(
    form: LoopForm, sites: list[cst.CSTNode], overlaps: Overlaps, handlers: Handlers
) -> None:
    """The rewrite raises before it stores, so a handler would find the array in another state."""
    is_shared = not all(overlaps.is_private(each.array.node, form.loop) for each in form.stored)
    search = Search.REMOTE if is_shared else Search.POSSIBLE
    if handler := handlers.catching(form.loop, sites, search=search, only_indexing=True):
        owner = syntax.enclosing_function(handler)
        where = f" in `{syntax.function_name(owner)}`" if owner else ""
        raise Withheld(f"an error in the loop may be caught{where}, after some passes have run")
