"""A report as a list of blocks, which the terminal and the HTML page both show."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from loaderlint.report.terminal import printable
from loaderlint.runtime.wording import duration, percent

Tone = Literal["plain", "good", "bad", "quiet", "strong"]

_STYLES = {"plain": "", "good": "bold green", "bad": "bold red", "quiet": "dim", "strong": "bold"}


class Line(NamedTuple):
    text: str
    tone: Tone = "plain"


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Line]]


class Listing(NamedTuple):
    """A program's output, or code."""

    title: str
    text: str


class Bar(NamedTuple):
    label: str
    before: float
    after: float


class BeforeAndAfter(NamedTuple):
    """A chart. Only the page shows it."""

    title: str
    bars: Sequence[Bar]
    unit: Callable[[float], str]


class Timeline(NamedTuple):
    """A chart of the share of each slice of time that was spent waiting. Only the page shows it."""

    title: str
    seconds: float
    shares: Sequence[float | None]
    """None where no loader was in use."""


class Part(NamedTuple):
    """A row of a `Breakdown`."""

    name: str
    kind: str
    share: float
    seconds: float


class Breakdown(NamedTuple):
    """The parts of a whole: a table in the terminal, and a chart on the page."""

    title: str
    parts: Sequence[Part]


Block = Line | Table | Listing | Breakdown | BeforeAndAfter | Timeline


def print_blocks(console: Console, blocks: Iterable[Block]) -> None:
    """Everything goes through `Text`, so that brackets in a path are never read as markup."""
    previous: Block | None = None
    for block in blocks:
        if isinstance(block, BeforeAndAfter | Timeline):
            continue
        if previous and not (isinstance(previous, Line) and isinstance(block, Line)):
            console.print()
        previous = block
        if isinstance(block, Line):
            console.print(_text(block), soft_wrap=True)
            continue
        if block.title:
            console.print(_text(Line(block.title, "strong")), soft_wrap=True)
        if isinstance(block, Listing):
            for line in block.text.splitlines():
                console.print(_text(f"    {line}"), soft_wrap=True)
        elif isinstance(block, Breakdown):
            rows = [(percent(e.share), duration(e.seconds), e.kind, e.name) for e in block.parts]
            _print_table(console, Table("", ("Share", "Time", "Kind", "Stage"), rows))
        else:
            _print_table(console, block)


def _print_table(console: Console, block: Table) -> None:
    table = rich_table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for heading in block.headings:
        table.add_column(_text(heading), overflow="fold")
    for row in block.rows:
        table.add_row(*map(_text, row))
    for line in console.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text, soft_wrap=True)


def _text(content: str | Line) -> Text:
    text, tone = Line(content) if isinstance(content, str) else content
    return Text(printable(text), _STYLES[tone])
