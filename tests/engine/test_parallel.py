import json
import os
import signal

from loaderlint.engine import checker
from support import write
from support.programs import FAULTY


def many_files(workdir):
    write(workdir, {f"file_{n:03}.py": FAULTY if n % 10 == 0 else "x = 1" for n in range(130)})


def test_workers_give_what_one_process_gives(cli, workdir, monkeypatch):
    many_files(workdir)
    outputs = []
    for jobs in "12":
        monkeypatch.setenv("LOADERLINT_JOBS", jobs)
        outputs.append(cli("check", "--no-cache").output)
    assert outputs[0] == outputs[1]
    assert "Found 13 errors" in outputs[0]


def test_a_dying_worker_costs_only_its_file(cli, workdir, monkeypatch):
    many_files(workdir)
    check_module = checker.check_module

    def dying(project, module, *rest):
        if module.path.endswith("file_050.py"):
            os.kill(os.getpid(), signal.SIGKILL)
        return check_module(project, module, *rest)

    monkeypatch.setattr(checker, "check_module", dying)
    monkeypatch.setenv("LOADERLINT_JOBS", "2")
    result = cli("check", "--output-format", "json")
    assert result.exit_code == 2
    assert result.stderr == "loaderlint: file_050.py: the process checking it died\n"
    assert len(json.loads(result.stdout)) == 12
