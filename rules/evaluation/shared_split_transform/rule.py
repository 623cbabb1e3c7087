import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Finding, Rule, Severity, syntax

from .shared_dataset import Shared, SharedDatasets

_SETTING = re.compile(r"transform|aug|tfm|^(?:set_)?(?:(?:is_)?train(?:ing)?|mode|phase)$")


class _Change(NamedTuple):
    access: cst.Attribute
    value: cst.BaseExpression
    shared: Shared


class SharedSplitTransform(Rule):
    """A transform is set through one split, on the dataset that all the splits share.

    ## What it reports

    `split.dataset.transform = ...`, or a like setting or setter, where `split` comes from
    `random_split` or is one of several `Subset`s of one dataset.

    It stays silent on splits of separate or copied datasets, on one value given to every split,
    and on switching the transform back and forth between training and evaluation.

    ## Why

    A split holds only indices and a reference to the dataset. The last assignment wins for all of
    them: either the evaluation data is augmented, or the training data is not.

    ## Example

    ```python
    from torch.utils.data import random_split


    def split(photos, augment, resize):
        training, validation = random_split(photos, [0.9, 0.1])
        training.dataset.transform = augment
        validation.dataset.transform = resize
        return training, validation
    ```

    ## Remedy

    Give each split a dataset of its own. A shallow copy shares the data, but not the attribute.

    ```python
    import copy

    from torch.utils.data import random_split


    def split(photos, augment, resize):
        training, validation = random_split(photos, [0.9, 0.1])
        validation.dataset = copy.copy(photos)
        training.dataset.transform = augment
        validation.dataset.transform = resize
        return training, validation
    ```

    ## Fix safety

    There is no automatic fix: whether a dataset can be copied depends on what it holds.

    ## When to ignore it

    Where the change is meant for every split. Setting it on the dataset itself says so.
    """

    code = "LL502"
    name = "shared-split-transform"
    gate = ("*.dataset",)

    def check(self, ctx: Context) -> Iterator[Finding]:
        changes = [
            _Change(access, value, shared)
            for access in ctx.nodes(cst.Attribute)
            if _SETTING.search(access.attr.value)
            and (value := _given(access))
            and (shared := SharedDatasets(ctx).shared_through(access))
        ]
        for change in changes:
            name = change.access.attr.value
            alike = [
                other
                for other in changes
                if other.access.attr.value == name and _are_siblings(ctx, change, other)
            ]
            is_uniform = all(syntax.same(other.value, change.value) for other in alike)
            if (len(alike) > 1 and is_uniform) or _is_switched_between_passes(ctx, alike):
                continue
            last = alike[-1]
            if last is change or syntax.same(last.shared.split, change.shared.split):
                effect = f"{syntax.quote(change.value)} applies to the other splits too"
            else:
                effect = f"{syntax.quote(last.value)} replaces {syntax.quote(change.value)} for it"
            yield ctx.finding(
                change.access,
                f"{syntax.quote(change.shared.split)} shares its dataset, so {effect}",
                severity=Severity.ERROR,
                help="Give each split its own dataset: `split.dataset = copy.copy(dataset)`.",
                related=[(change.shared.made_by, "split here"), (last.access, "set again here")],
            )


def _given(access: cst.Attribute) -> cst.BaseExpression | None:
    """What is assigned to the attribute, or passed to it if it is a setter."""
    above = syntax.parent(access)
    if type(above) is cst.Call and above.func is access and access.attr.value.startswith("set_"):
        return above.args[0].value if above.args else None
    return syntax.assigned_value(access) if syntax.is_target(access) else None


def _are_siblings(ctx: Context, one: _Change, other: _Change) -> bool:
    origins = {each.node for each in ctx.value(other.shared.split)} | {other.shared.made_by}
    return one.shared.made_by in origins


def _is_switched_between_passes(ctx: Context, changes: list[_Change]) -> bool:
    """Set before each pass over a split, which works as long as the passes take turns."""
    first, last = changes[0].access, changes[-1].access
    if any(ctx.loops.is_epoch_loop(loop) for loop in syntax.enclosing_loops(first)):
        return True
    if syntax.scope_of(first) is not syntax.scope_of(last):
        return True
    return any(
        syntax.order(first) < syntax.order(loop) < syntax.order(last)
        for loop in SharedDatasets(ctx).loops_beside(first)
    )
