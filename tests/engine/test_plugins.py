"""A third party's rule, installed with pip as docs/plugins.md describes."""

import json
import os
import re
import subprocess
import sys

import pytest

from support import REPOSITORY, write

PAGE = (REPOSITORY / "docs/plugins.md").read_text()
PYPROJECT, RULE = (
    re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("toml", "python")
)
SLEEPY = """
    import time
    from torch.utils.data import Dataset

    def fetch(key):
        time.sleep(1)

    class Remote(Dataset):
        def __getitem__(self, index):
            return fetch(index)

    time.sleep(1)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("plugin"), tmp_path_factory.mktemp("site")
    write(source, {"pyproject.toml": PYPROJECT, "acme_rules.py": RULE})
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, source]
    subprocess.run(pip, check=True)
    return target


@pytest.fixture
def loaderlint(installed, workdir):
    write(installed, {"acme_rules.py": RULE})
    write(workdir, {"data.py": SLEEPY})

    def invoke(*args, plugin=True):
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        environment["PYTHONPATH"] = str(installed) if plugin else ""
        command = [sys.executable, "-m", "loaderlint", *args]
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    return invoke


def test_installing_editing_and_removing_a_plugin_all_get_past_the_cache(loaderlint, installed):
    def found(**options):
        report = json.loads(loaderlint("check", "--output-format", "json", **options).stdout)
        return [(each["code"], each["location"]["row"], each["severity"]) for each in report]

    assert found(plugin=False) == []
    assert found() == [("ACME101", 5, "warning")]
    write(installed, {"acme_rules.py": RULE.replace("Severity.WARNING", "Severity.NOTE")})
    assert found() == [("ACME101", 5, "note")]
    assert found(plugin=False) == []


def test_its_page_is_printed(loaderlint):
    assert loaderlint("rule", "sleep-per-sample").stdout.startswith("# sleep-per-sample (ACME101)")


def test_a_rule_that_crashes_is_reported_with_its_file(loaderlint, installed):
    write(installed, {"acme_rules.py": RULE.replace("ctx.library_name(call)", "1 / 0")})
    done = loaderlint("check")
    assert done.returncode == 2
    assert "data.py: rule ACME101 (sleep-per-sample) crashed with ZeroDivisionError" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_fix_that_breaks_the_syntax_is_not_written(loaderlint, installed, workdir):
    broken = 'fix=Fix("Break it", (Edit(*syntax.span(call), "(("),), True), severity='
    imports = "from loaderlint import Edit, Fix, syntax\n"
    write(installed, {"acme_rules.py": imports + RULE.replace("severity=", broken)})
    before = (workdir / "data.py").read_bytes()
    done = loaderlint("check", "--fix")
    assert (done.returncode, (workdir / "data.py").read_bytes()) == (2, before)
    assert "data.py: the fix for ACME101 was not applied" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import libcst", "import nonesuch", "the plugin `acme` cannot be loaded"),
        ('"ACME101"', '"LL101"', "are both called LL101"),
        ('"ACME101"', '"acme"', "needs a `code`"),
        ('("sleep",)', '("sleep ~time.sleep",)', "Delete each word that starts with `~` or `?`"),
    ],
)
def test_a_faulty_plugin_is_named(loaderlint, installed, old, new, message):
    write(installed, {"acme_rules.py": RULE.replace(old, new)})
    done = loaderlint("check")
    assert done.returncode == 2
    assert message in done.stderr
