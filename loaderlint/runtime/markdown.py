"""A report as Markdown, for a pull request or a CI job's summary."""

import re
from collections.abc import Iterable, Iterator

from loaderlint.report.terminal import printable
from loaderlint.runtime.layout import Block, Line, Listing, Table

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$@]")


def render_markdown(title: str, blocks: Iterable[Block]) -> str:
    """Charts are left out."""
    parts = [f"### {_escape(title)}", *(part for block in blocks for part in _parts(block))]
    return "\n\n".join(parts) + "\n"


def _parts(block: Block) -> Iterator[str]:
    if isinstance(block, Line):
        yield _inline(block)
    elif isinstance(block, Table | Listing):
        if block.title:
            yield _inline(Line(block.title, "strong"))
        yield _table(block) if isinstance(block, Table) else _fenced(block.text)


def _table(table: Table) -> str:
    rows = [table.headings, ["---"] * len(table.headings), *table.rows]
    return "\n".join(f"| {' | '.join(map(_inline, row))} |" for row in rows)


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return "\n".join([f"{fence}text", *map(printable, text.splitlines()), fence])


def _inline(content: str | Line) -> str:
    text, tone = Line(content) if isinstance(content, str) else content
    return f"**{_escape(text)}**" if tone in ("good", "bad", "strong") else _escape(text)


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
