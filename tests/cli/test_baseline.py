import json
import shutil

import pytest

from loaderlint.engine.loading import load_rules
from support.samples import CLEAN, DRAW, NOTE, WARNING, notebook

KNOWN = ("--baseline", "known.json")
KEYED = WARNING.replace(DRAW, "batch = next(iter(loader), {u'w': .5,'n':1E3})")


@pytest.fixture
def record(cli, put, workdir):
    def invoke(files, *args):
        put(files)
        assert cli("check", "--write-baseline", "known.json", *args).exit_code == 0
        return json.loads((workdir / "known.json").read_text())["files"]

    return invoke


def test_known_findings_of_every_kind_are_hidden(cli, found, put):
    put({"a.py": WARNING, "b.py": NOTE, "c.ipynb": notebook(WARNING), "d.ipynb": "{ torn"})
    assert len(found()) == 4
    result = cli("check", "--write-baseline", "known.json")
    assert (result.exit_code, result.stdout) == (0, "Recorded 4 findings in known.json.\n")
    assert found(*KNOWN) == found(*KNOWN, "--stdin-filename", "a.py", input=WARNING) == []
    assert len(found()) == 4


@pytest.mark.parametrize(
    "edited",
    [
        "import os\n\n\n" + KEYED,
        KEYED.replace("    ", "\t").replace("\n", "\r\n"),
        WARNING.replace(
            DRAW, 'batch = next(  # why\n  iter((loader)),\n  {"w": 0.5, "n": 1e3},\n)'
        ),
        KEYED.replace("def train", "def fit").replace("batch", "pair"),
        KEYED.replace(".5", ".25"),
    ],
    ids=["moved", "tabs", "reformatted", "renamed around it", "edited in place"],
)
def test_an_entry_survives(record, found, put, edited):
    record({"a.py": KEYED})
    put({"a.py": edited})
    assert (len(found()), found(*KNOWN)) == (1, [])


@pytest.mark.parametrize(
    ("files", "new"),
    [
        ({"a.py": WARNING + f"        {DRAW}\n"}, "a.py:8"),
        ({"a.py": WARNING.replace("train", "warm_up") + WARNING}, "a.py:6"),
        ({"a.py": WARNING.replace(DRAW, f"net(next(iter(loader)))\n        {DRAW}")}, "a.py:6"),
        ({"a.py": WARNING.replace("loader", "held")}, "a.py:6"),
        ({"b.py": WARNING}, "b.py:6"),
    ],
    ids=["same again", "copy above", "new statement above", "another loader", "another file"],
)
def test_a_new_copy_is_the_one_reported(record, found, put, files, new):
    record({"a.py": WARNING})
    put(files)
    assert found(*KNOWN) == [f"{new} LL101"]


def test_a_known_finding_is_neither_fixed_nor_commented(cli, record, put, workdir):
    record({"a.py": WARNING, "b.py": NOTE})
    for action in (["--fix", "--unsafe-fixes"], ["--add-ignore"]):
        put({"a.py": WARNING + WARNING.replace("train", "tune")})
        assert cli("check", *KNOWN, *action).exit_code == 0
        old, new = (workdir / "a.py").read_text().split("def tune")
        assert (f"{DRAW}\n" in old, f"{DRAW}\n" in new) == (True, False)
        assert (workdir / "b.py").read_text() == NOTE


def test_the_setting_holds_in_another_checkout_and_folder(cli, found, put, workdir, monkeypatch):
    put({"one/src/a.py": WARNING, "one/pyproject.toml": '[tool.loaderlint]\nbaseline = "k.json"'})
    assert cli("check", "one", "--write-baseline", "one/k.json").exit_code == 0
    shutil.move(workdir / "one", workdir / "two")
    monkeypatch.chdir(workdir / "two/src")
    assert (found(), found("--no-baseline")) == ([], ["a.py:6 LL101"])


def test_a_changed_baseline_is_not_answered_from_the_cache(record, found, put):
    record({"a.py": WARNING})
    assert found(*KNOWN) == []
    put({"known.json": '{"version": 1, "files": {}}'})
    assert found(*KNOWN) == ["a.py:6 LL101"]


def test_writing_again_changes_only_what_was_checked(record, workdir):
    settings = {"loaderlint.toml": 'baseline = "known.json"'}
    first = record({"a.py": WARNING + NOTE, "b.py": WARNING, "c.py": WARNING, **settings})
    assert record({"a.py": "import os\n" + WARNING + NOTE}) == first
    assert record({}, "a.py", "--select", "LL101") == first
    (workdir / "c.py").unlink()
    assert record({"b.py": CLEAN}, "b.py") == {"a.py": first["a.py"]}


def test_an_incomplete_check_writes_no_baseline(refusal, put, workdir, monkeypatch):
    monkeypatch.setattr(type(load_rules()["LL101"]), "check", lambda self, ctx: 1 / 0)
    put({"a.py": WARNING})
    assert "known.json: not written" in refusal("check", "--write-baseline", "known.json")
    assert not (workdir / "known.json").exists()


def test_a_baseline_saved_on_windows_still_holds(record, found, workdir):
    record({"a.py": WARNING})
    path = workdir / "known.json"
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert found(*KNOWN) == []


@pytest.mark.parametrize("files", [{}, {"known.json": ""}])
def test_a_missing_or_empty_baseline_says_how_to_write_one(refusal, record, put, files):
    put({"a.py": CLEAN, **files})
    assert "--write-baseline known.json" in refusal("check", *KNOWN)
    assert record({}) == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("import torch", "it is not valid JSON"),
        ('{\n<<<<<<< HEAD\n"version": 1', "merge conflict"),
        ("[]", "it has no `version`"),
        ('{"version": 2}', "reads baselines of version 1"),
        ('{"version": 1}', "no table of `files`"),
        ('{"version": 1, "files": {"a.py": [{"code": 1}]}}', "`a.py` must list entries"),
    ],
)
def test_another_file_is_neither_used_nor_overwritten(refusal, put, workdir, text, cause):
    put({"a.py": WARNING, "known.json": text})
    for flag in ("--baseline", "--write-baseline"):
        said = refusal("check", flag, "known.json")
        assert said.startswith("loaderlint: known.json: ")
        assert cause in said
    assert (workdir / "known.json").read_text() == text
