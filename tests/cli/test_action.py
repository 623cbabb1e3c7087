"""Runs the script of the GitHub Action's last step, as a runner would."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from support import REPOSITORY
from support.samples import CLEAN, WARNING

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")


@pytest.fixture
def action(workdir):
    definition = yaml.safe_load((REPOSITORY / "action.yml").read_text())
    step = definition["runs"]["steps"][-1]

    def run(**inputs):
        defaults = {name: each["default"] for name, each in definition["inputs"].items()}
        context = {f"inputs.{name}": value for name, value in (defaults | inputs).items()}
        context["steps.python.outputs.python-path"] = sys.executable
        variables = {name: context[value.strip("${} ")] for name, value in step["env"].items()}
        runner = {
            "GITHUB_WORKSPACE": str(workdir),
            "GITHUB_ACTION_PATH": f"{workdir}/./tools/loaderlint",
            "RUNNER_TEMP": str(workdir / "temp"),
        }
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        env = {**os.environ, **runner, **variables}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return run


def test_it_annotates_the_project_and_fails_the_job(action, put):
    put({"a.py": WARNING, "tools/loaderlint/b.py": WARNING, "shlex.py": "raise SystemExit(9)"})
    result = action()
    [annotation] = result.stdout.splitlines()
    assert (result.returncode, ",file=a.py,line=6," in annotation) == (1, True)


def test_inputs_are_split_but_never_expanded(action, put, workdir):
    put({"my $(runs)/a.py": WARNING, "b.py": CLEAN, "c.py": WARNING})
    result = action(paths='"my $(runs)"\nb.py', args="-e --output-format json -o 'out $HOME.json'")
    [finding] = json.loads((workdir / "out $HOME.json").read_text())
    assert (result.returncode, finding["filename"]) == (0, "my $(runs)/a.py")


def test_each_step_lets_the_interpreter_find_its_library(tmp_path):
    python = tmp_path / "bin/python"
    python.parent.mkdir()
    python.write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"')
    python.chmod(0o755)
    _, *steps = yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"]
    env = {"PATH": os.environ["PATH"], "PYTHON": str(python), "LD_LIBRARY_PATH": "/own"}
    shown = [subprocess.check_output(["bash", "-c", s["run"]], env=env, text=True) for s in steps]
    assert shown == [f"{tmp_path}/lib:/own\n"] * 2
