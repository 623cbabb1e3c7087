"""A cache that came with a checkout decides nothing."""

import json
import shutil
import sys

import pytest

from loaderlint.engine import runner
from loaderlint.engine.session import Session
from loaderlint.engine.store import FOLDER_NAME, Store
from support import write
from support.programs import FAULTY


@pytest.fixture
def store(cli, workdir):
    write(workdir, {"train.py": FAULTY})
    cli("check")
    return Store(str(workdir), Session().catalogue().fingerprint)


def test_a_copy_of_a_cache_is_not_believed_even_at_the_same_path(cli, workdir, store):
    [(path, row)] = store.read("results").items()
    store.write("results", {path: json.dumps([*json.loads(row)[:-1], []])})
    assert cli("check").exit_code == 0
    shutil.move(workdir / FOLDER_NAME, workdir / "original")
    shutil.copytree(workdir / "original", workdir / FOLDER_NAME)
    assert cli("check").exit_code == 1
    assert store.read("results")


@pytest.mark.parametrize("origin", ["planted:Rule", "loaderlint_rules.gone:Rule"])
def test_no_cache_names_a_module_to_import(cli, workdir, store, monkeypatch, origin):
    store = Store(str(workdir))
    kept = store.read("rules")
    store.write("rules", kept | {"rules": [[*row[:-1], origin] for row in kept["rules"]]})
    write(workdir, {"planted.py": ""})
    monkeypatch.syspath_prepend(workdir)
    result = cli("check")
    assert (result.exit_code, "planted" in sys.modules) == (1, False)


def test_no_cache_holds_edits(workdir, store):
    [[*_, [row]]] = map(json.loads, store.read("results").values())
    assert [each[1] for each in row if isinstance(each, list) and each[2:3] == [False]] == [[]]
    [outcome] = runner.run(Session(), [str(workdir / "train.py")])
    assert outcome.result.findings[0].fix.edits


def test_a_link_in_the_caches_place_is_not_written_through(cli, workdir):
    write(workdir, {"train.py": FAULTY, "notes/index": "mine"})
    (workdir / FOLDER_NAME).symlink_to("notes")
    assert cli("check").exit_code == 1
    assert [path.read_text() for path in (workdir / "notes").iterdir()] == ["mine"]
