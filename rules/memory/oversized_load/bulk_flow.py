"""Follows loaded data through the operations that keep most of its size."""

import re

import libcst as cst

from loaderlint import Context, Extent, Flow, Use, models, syntax

_REDUCING = models.words(lambda each: each.operation in ("measure", "reduce"))
_SUMMARY = re.compile(
    r"int|float|bool|str|type|print|range|set|isinstance|format|mode|info|attrs|header|affine"
    r"|columns|index|keys|name|filename|item|(?:nan|arg)\w*(?:min|max|var|median|tile)|n?unique"
    r"|Counter|getbbox|getextrema|_?getexif|boundingRect|verify|close|save\w*|\w*write\w*|dump|fit"
    r"|partial_fit|\w*(?:hist|hash|count|duration)\w*|md5|sha\d+|\w+_like"
    r"|Get(?:Size|Spacing|Origin|Direction|Width|Height|Depth)"
)
_JOINING = models.words(lambda each: each.operation == "join")


def follow_bulk(ctx: Context, start: Use) -> Flow:
    """The uses of the data, and of all that is made from it but shapes and statistics."""

    def transfer(use: Use, result: cst.CSTNode) -> Use | None:
        if not _keeps_bulk(result):
            return None
        is_collected = use.is_collected or (_extends_itself(result) and use.is_repeated_with(start))
        return use.derived(result)._replace(is_collected=is_collected)

    return ctx.dataflow.follow([start], transfer, Extent.DATASET)


def _extends_itself(join: cst.CSTNode) -> bool:
    """Whether it is spelled like `rows = np.concatenate([rows, more])`."""
    if syntax.last_name(join) not in _JOINING:
        return False
    grown = {syntax.dotted(each) for each in syntax.targets_of(join)} - {""}
    parts = (*syntax.walk(join, cst.Name), *syntax.walk(join, cst.Attribute))
    return any(syntax.dotted(each) in grown for each in parts)


def _keeps_bulk(result: cst.CSTNode) -> bool:
    """False for a shape, a statistic or a single element."""
    if type(result) is cst.Subscript:
        indices = [getattr(part.slice, "value", None) for part in result.slice]
        return len(indices) < 2 or not all(type(each) is cst.Integer for each in indices)
    name = syntax.last_name(result)
    if type(result) is cst.Call and name == "mean" and _mixes_channels(result):
        return True
    return name not in _REDUCING and not _SUMMARY.fullmatch(name)


def _mixes_channels(call: cst.Call) -> bool:
    """`wave = wave.mean(0)` makes a recording mono."""
    on = syntax.receiver(call)
    return bool(call.args and on and re.search("wav|audio|signal", syntax.last_name(on)))
