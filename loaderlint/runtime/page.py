"""A report as one HTML page, with no script and nothing to fetch."""

import html
from collections.abc import Iterable, Iterator
from importlib.resources import files

from loaderlint.report.terminal import printable
from loaderlint.runtime.layout import (
    BeforeAndAfter,
    Block,
    Breakdown,
    Line,
    Listing,
    Table,
    Timeline,
)
from loaderlint.runtime.wording import duration, percent

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""


def render_page(title: str, blocks: Iterable[Block]) -> str:
    style = files("loaderlint.runtime").joinpath("page.css").read_text(encoding="utf-8")
    body = "\n".join(part for block in blocks for part in _parts(block))
    return _PAGE.format(title=_escape(title), style=style, body=body)


def _parts(block: Block) -> Iterator[str]:
    if isinstance(block, Line):
        yield _element("p", block)
        return
    if block.title:
        yield _element("h2", block.title)
    match block:
        case Listing():
            yield "<pre>" + "\n".join(map(_escape, block.text.splitlines())) + "</pre>"
        case Table():
            yield from _table(block)
        case BeforeAndAfter():
            yield from _bars(block)
        case Breakdown():
            yield from _breakdown(block)
        case Timeline():
            yield from _timeline(block)


def _table(table: Table) -> Iterator[str]:
    yield '<div class="scroll"><table>'
    yield "<tr>" + "".join(_element("th", heading) for heading in table.headings) + "</tr>"
    for row in table.rows:
        yield "<tr>" + "".join(_element("td", cell) for cell in row) + "</tr>"
    yield "</table></div>"


def _bars(chart: BeforeAndAfter) -> Iterator[str]:
    longest = max(max(bar.before, bar.after) for bar in chart.bars) or 1
    yield '<div class="bars">'
    for bar in chart.bars:
        yield _element("div", bar.label) + "<div>"
        for side, value in (("before", bar.before), ("after", bar.after)):
            width = f"calc((100% - 7.5rem) * {value / longest:.4f})"
            yield (
                f'<div class="bar"><i class="{side}" style="width: {width}"></i>'
                f"{chart.unit(value)} {side}</div>"
            )
        yield "</div>"
    yield "</div>"


def _breakdown(chart: Breakdown) -> Iterator[str]:
    yield '<div class="stages">'
    for name, kind, share, seconds in chart.parts:
        width = f"calc((100% - 7.5rem) * {share:.4f})"
        yield _element("div", name) + _element("div", Line(kind, "quiet"))
        yield (
            f'<div class="bar"><i class="{_escape(kind)}" style="width: {width}"></i>'
            f"{percent(share)} ({duration(seconds)})</div>"
        )
    yield "</div>"


def _timeline(chart: Timeline) -> Iterator[str]:
    yield f'<div class="timeline" role="img" aria-label="{_escape(chart.title)}">'
    for share in chart.shares:
        if share is None:
            yield "<div></div>"
        else:
            yield (
                f'<div class="computing" title="{share:.0%} waiting">'
                f'<i class="waiting" style="height: {share:.1%}"></i></div>'
            )
    yield (
        '</div><div class="axis"><span>0 s</span>'
        '<span><i class="waiting"></i>waiting for data<i class="computing"></i>computing</span>'
        f"<span>{duration(chart.seconds)}</span></div>"
    )


def _element(tag: str, content: str | Line) -> str:
    text, tone = Line(content) if isinstance(content, str) else content
    attribute = "" if tone == "plain" else f' class="{tone}"'
    return f"<{tag}{attribute}>{_escape(text)}</{tag}>"


def _escape(text: str) -> str:
    return html.escape(printable(text))
