"""How measured and withheld fixes are shown, and what a run says that it has fixed."""

import json

import pytest
from lsprotocol import types

from loaderlint.engine.configuration import OUTPUT_FORMATS
from loaderlint.engine.context import Context
from loaderlint.engine.session import Options
from loaderlint.report.summary import Tally
from loaderlint.server.buffer import Buffer
from loaderlint.server.workspace import OpenFiles
from support import check, write
from support.samples import NOTE, WARNING

CONDITION, REASON = "Keep it, if `x` is an array", "its errors are caught"


@pytest.fixture
def files(workdir, monkeypatch):
    finding = Context.finding

    def altered(ctx, *args, **options):
        found = finding(ctx, *args, **options)
        if ctx.document.path.endswith("withheld.py"):
            return found._replace(fix=None, fix_withheld=REASON)
        return found._replace(fix=found.fix._replace(message=CONDITION, is_measured=True))

    monkeypatch.setattr(Context, "finding", altered)
    write(workdir, dict.fromkeys(["measured.py", "withheld.py"], WARNING))


@pytest.mark.parametrize("output_format", sorted({*OUTPUT_FORMATS} - {"concise"}))
def test_every_format_with_room_for_them(cli, files, output_format):
    for _ in ("cold", "cached"):
        report = cli("check", "--output-format", output_format).stdout
        assert CONDITION in report
        assert REASON in report
        assert "measured fix" in report or '"applicability": "measured"' in report


def test_the_short_outputs_count_them(cli, files, workdir):
    needs_run = "1 fix needs a run as proof"
    assert needs_run in cli("check", "--output-format", "concise").stdout
    counts = cli("check", "--statistics", "-q").stdout
    assert counts == "    2  LL101  iterator-in-loop  (1 with a measured fix, 1 with no fix)\n"
    [row] = json.loads(cli("check", "--statistics", "--output-format", "json").stdout)
    assert (row["fixable"], row["measured"], row["fix_withheld"]) == (1, 1, 1)
    diff = cli("check", "--diff", "--unsafe-fixes")
    assert (diff.stdout, diff.exit_code) == ("", 0)
    assert needs_run in diff.stderr
    assert "1 finding has no fix" in diff.stderr
    cli("check", "--fix", "--unsafe-fixes")
    assert (workdir / "measured.py").read_text() == WARNING


@pytest.mark.parametrize(("name", "words"), [("measured.py", CONDITION), ("withheld.py", REASON)])
def test_the_language_server_explains_and_offers_no_edit(files, workdir, name, words):
    write(workdir, {"loaderlint.toml": "unsafe-fixes = true"})
    opened = OpenFiles(Options())
    opened.put(Buffer(name, str(workdir / name), WARNING, 1, len))
    review = opened.review(name)
    assert words in review.diagnostics()[0].message
    everywhere = types.Range(types.Position(0, 0), types.Position(99, 0))
    assert [action.title for action in review.actions(everywhere, None)] == ["Ignore LL101 here"]


def test_the_summary_owns_up_to_what_a_check_had_not_promised():
    draw, note = check(WARNING + NOTE)
    tally = Tally()
    tally.add([draw, note], [draw, draw._replace(code="LL104")], [])
    assert list(tally.lines("Would fix")) == [
        "Would fix 2 findings.",
        "That includes 1 (LL104) that the other fixes bring to light.",
        "That also settles 1 other finding (LL002).",
    ]
