"""Paths and source stay text, in the terminal and on the page."""

import io
from html.parser import HTMLParser

from rich.console import Console

from loaderlint.runtime.layout import (
    Bar,
    BeforeAndAfter,
    Breakdown,
    Line,
    Listing,
    Part,
    Table,
    Timeline,
    print_blocks,
)
from loaderlint.runtime.page import render_page
from loaderlint.runtime.wording import duration

AWKWARD = '<img src=x>"[bold]&\x1b[2J'
SHOWN = '<img src=x>"[bold]&\\x1b[2J'
BLOCKS = [
    Line(AWKWARD),
    Table(AWKWARD, [AWKWARD], [[AWKWARD]]),
    Listing(AWKWARD, AWKWARD),
    BeforeAndAfter(AWKWARD, [Bar(AWKWARD, 2.0, 0.5)], duration),
    Breakdown(AWKWARD, [Part(AWKWARD, "read", 0.75, 1.5)]),
    Timeline(AWKWARD, 1.0, [0.25, None]),
]


def test_the_terminal():
    console = Console(file=io.StringIO(), width=100)
    print_blocks(console, BLOCKS)
    assert console.file.getvalue().count(SHOWN) == 8


def test_the_page():
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(render_page("Report", BLOCKS))

    assert texts.count(SHOWN) == 11
    assert not [tag for tag, given in tags if tag == "script" or {"src", "href"} & given.keys()]
    assert ("i", {"class": "waiting", "style": "height: 25.0%"}) in tags
    assert {"500 ms after", "75% (1.50 s)"} <= set(texts)
