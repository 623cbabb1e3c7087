"""Runs that are repeated or cut short leave the user's files as they were, on every machine."""

import json
import os
import pty
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from textwrap import dedent

import pytest

from loaderlint.runtime.probe.isolation.settings import LARGEST_COPY
from support import file_operations, machines, write
from support.machines import loaderlint, snapshot

pytestmark = pytest.mark.skipif(not machines.CAN_SIMULATE, reason="needs Linux's seccomp")

PROTECTIONS = {"this": "overlay", "unprivileged": "overlay", "docker": "sandbox"}
ROUNDS = int(os.environ.get("LOADERLINT_TEST_ROUNDS", "1"))
BRIEFLY = ("profile", "--timeout", 600)


@cache
def has_kernel_support(protection):
    """Asked of the kernel, so that a fault in loaderlint fails the tests and does not skip them."""
    landlock = "import ctypes, sys; sys.exit(ctypes.CDLL(None).syscall(444, None, 0, 1) < 1)"
    probe = ["unshare", "-Urm", "mount", "-t", "tmpfs", "none", "/tmp"]
    probe = probe if protection == "overlay" else [sys.executable, "-c", landlock]
    return shutil.which(probe[0]) and not subprocess.run(probe, capture_output=True).returncode


@pytest.fixture(params=PROTECTIONS)
def machine(request):
    if not has_kernel_support(PROTECTIONS[request.param]):
        pytest.skip("this kernel lacks the protection")
    return request.param


@pytest.fixture
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("out, side:")


def test_file_operations_give_what_they_would_on_the_real_files(workdir, outside, machine):
    count = 150 * ROUNDS
    for seed in range(count):
        file_operations.populate(outside / str(seed))
    before = snapshot(outside)
    program = (file_operations.__file__, str(outside), str(count))

    protected = loaderlint(machine, *BRIEFLY, *program)

    assert f"Protection: {PROTECTIONS[machine]}" in protected.stdout, protected.stderr
    assert snapshot(outside) == before
    real = subprocess.run([sys.executable, *program], capture_output=True, text=True, check=True)
    assert snapshot(outside) != before
    lines = real.stdout.splitlines()
    assert protected.stdout.splitlines()[: len(lines)] == lines


WRITES_EVERYTHING = """
    import os, sqlite3, subprocess, sys, tempfile
    import cv2, h5py, numpy as np, pandas as pd, pyarrow as pa, pyarrow.parquet as pq, torch
    from safetensors.torch import load_file, save_file
    from torch.utils.data import DataLoader

    value = int(sys.argv[2])

    class Logged:
        def __len__(self):
            return 4

        def __getitem__(self, index):
            with open(f"{sys.argv[1]}/worker{index}.txt", "w") as file:
                file.write(str(value))
            return index

    for folder in (".", sys.argv[1]):
        torch.save(torch.tensor(value), f"{folder}/model.pt")
        assert torch.load(f"{folder}/model.pt", mmap=True) == value
        torch.jit.save(torch.jit.script(torch.nn.Linear(1, value)), f"{folder}/script.pt")
        assert len(torch.jit.load(f"{folder}/script.pt").weight) == value
        with h5py.File(f"{folder}/log.h5", "a") as file:
            file[str(value)] = value
        with h5py.File(f"{folder}/log.h5") as file:
            assert list(file) == [str(each + 1) for each in range(value)]
        assert cv2.imwrite(f"{folder}/sample.png", np.full((2, 2), value, np.uint8))
        assert cv2.imread(f"{folder}/sample.png").max() == value
        save_file({"x": torch.tensor(value)}, f"{folder}/model.safetensors")
        assert load_file(f"{folder}/model.safetensors")["x"] == value
        pq.write_table(pa.table({"x": [value]}), f"{folder}/rows.parquet")
        assert pq.read_table(f"{folder}/rows.parquet")["x"].to_pylist() == [value]
        pd.DataFrame({"x": [value]}).to_parquet(f"{folder}/frame.parquet")
        assert pd.read_parquet(f"{folder}/frame.parquet").x[0] == value
        with sqlite3.connect(f"{folder}/runs.db") as database:
            database.execute(f"create table t{value} (x)")
            assert len(database.execute("select * from sqlite_master").fetchall()) == value
        with open(f"{folder}/module{value}.py", "w") as file:
            file.write(f"VALUE = {value}")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = f"file://{os.getcwd()}/store{value}"
    torch.distributed.init_process_group("gloo", init_method=store, rank=0, world_size=1)
    sys.path.insert(0, sys.argv[1])
    assert __import__(f"module{value}").VALUE == value
    script = f"rm -rf old; mkdir -p old/{value}; echo {value} >> shell.log; cp shell.log old/"
    subprocess.run(["sh", "-ec", script], check=True)
    assert sorted(os.listdir("old")) == [str(value), "shell.log"]
    assert len(open("old/shell.log").readlines()) == value
    with tempfile.NamedTemporaryFile() as file:
        subprocess.run(["cp", "shell.log", file.name], check=True)
    torch.multiprocessing.set_sharing_strategy("file_system")
    assert len(list(DataLoader(Logged(), num_workers=2))) == 4
    assert open(f"{sys.argv[1]}/worker3.txt").read() == str(value)
    print("all read back")
"""


@pytest.mark.parametrize("machine", ["unprivileged", "docker"], indirect=True)
def test_writes_from_native_code_workers_and_shells_are_read_back_and_discarded(
    workdir, outside, machine
):
    write(workdir, {"train.py": WRITES_EVERYTHING})
    subprocess.run([sys.executable, "train.py", outside, "1"], check=True, capture_output=True)
    before = snapshot(workdir, outside)

    result = loaderlint(machine, *BRIEFLY, "train.py", outside, 2)

    assert "all read back" in result.stdout, result.stderr
    assert "Its outputs are discarded" in result.stderr.splitlines()[0]
    assert snapshot(workdir, outside) == before


LAUNCHES = """
    set -e
    cd "$1"
    mkdir -p -m 755 "$PWD/runs/a/b" logs latest/new
    cp notes "$PWD/runs/"
    cp -r src "$PWD/runs"
    echo more | tee -a "$PWD/runs/log" logs/log > /dev/null
    cp "$PWD/runs/log" runs/a/b/copy
    mv "$PWD/runs/a" "$PWD/runs/moved"
    rm -rf wide/1* "$PWD/stale"
    rmdir latest/new
    touch notes "$PWD/runs/DONE"
    chmod +x src/model.py
    chmod -R go-r "$PWD/runs"
    echo cached | tee "$2" > /dev/null
    "$3" -c "if 1:
        import os, pathlib
        os.lchown('notes', -1, os.getegid())
        files = sorted(path for path in pathlib.Path('runs').rglob('*') if path.is_file())
        print({str(path): path.read_text() for path in files}, open('$2').read().strip())
        print(len(os.listdir('wide')), sorted(os.listdir()), os.access('src/model.py', os.X_OK))"
"""


@pytest.mark.parametrize("machine", ["docker"], indirect=True)
def test_a_shell_scripts_file_commands_work_by_any_path(workdir, outside, machine):
    old = dict.fromkeys(("runs/notes", "runs/log", "runs/src/model.py", "stale/0"), "old")
    wide = {f"wide/{number}": "" for number in range(210)}
    write(outside, old | wide | {"notes": "new", "src/model.py": "new"})
    os.symlink(outside / "runs", outside / "latest")
    write(workdir, {"run.sh": LAUNCHES})
    cached = Path("/dev/shm", f"cached-{os.getpid()}")
    script = ("sh", "run.sh", outside, cached, sys.executable)
    before = snapshot(outside), (outside / "notes").stat().st_ctime_ns

    protected = loaderlint(machine, *BRIEFLY, *script)

    assert (snapshot(outside), (outside / "notes").stat().st_ctime_ns) == before
    assert not cached.exists()
    real = subprocess.run(script, capture_output=True, text=True, check=True)
    cached.unlink()
    assert protected.stdout.splitlines()[:2] == real.stdout.splitlines(), protected.stderr


@pytest.mark.parametrize("machine", ["docker"], indirect=True)
def test_git_finds_the_project_clean(workdir, machine):
    program = "import os; os.system('git describe --always --dirty; git status -s'); print('end')"
    write(workdir, {"train.py": program})
    author = "-c user.name=a -c user.email=a@example.com"
    subprocess.run(f"git init -q; git add .; git {author} commit -qm a", shell=True, check=True)

    commit, end = loaderlint(machine, *BRIEFLY, "train.py").stdout.splitlines()[:2]

    assert commit.isalnum() and end == "end"


@pytest.mark.parametrize("machine", ["docker"], indirect=True)
@pytest.mark.parametrize("prefix", ["/tmp/a:b", "/dev/shm/a"])
def test_an_awkward_temporary_folder_does_not_weaken_the_protection(workdir, machine, prefix):
    write(workdir, {"train.py": "import os; open(os.path.abspath('last.pt'), 'w')", "last.pt": "a"})
    with tempfile.TemporaryDirectory(prefix=prefix) as folder:
        result = loaderlint(machine, *BRIEFLY, "train.py", env=os.environ | {"TMPDIR": folder})

        assert os.listdir(folder) == []
    assert "Protection: sandbox" in result.stdout, result.stderr
    assert (workdir / "last.pt").read_text() == "a"


@pytest.mark.parametrize("machine", ["docker"], indirect=True)
def test_a_folder_on_the_way_need_not_be_listable(workdir, machine):
    program = "open('last.pt', 'w').write(open('../other/data').read()); print(*open('last.pt'))"
    write(workdir, {"home/me/train.py": program, "home/me/last.pt": "a", "home/other/data": "b"})
    os.chmod("home", 0o311)
    command = machines.command(machine, *BRIEFLY, "train.py")
    # Otherwise root could list it.
    limits = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"] * (not os.geteuid())

    result = subprocess.run([*limits, *command], cwd="home/me", capture_output=True, text=True)

    os.chmod("home", 0o755)
    assert result.stdout.startswith("b\n"), result.stderr
    assert (workdir / "home/me/last.pt").read_text() == "a"


def test_a_working_directory_that_is_gone_is_reported(workdir):
    script = 'mkdir gone; cd gone; rmdir ../gone; "$0" -m loaderlint validate -- true'

    result = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True, text=True)

    assert result.returncode == 2
    assert result.stderr.startswith("loaderlint: the working directory cannot be used")


def test_the_program_gets_the_descriptors_that_loaderlint_was_given(workdir):
    write(workdir, {"train.py": "import sys; print(open(sys.argv[1]).read())", "config": "lr"})
    with open("config") as file:
        path = f"/dev/fd/{file.fileno()}"
        result = loaderlint("this", "profile", "train.py", path, pass_fds=[file.fileno()])

    assert result.stdout.startswith("lr\n"), result.stderr


RESUMES = """
    import os, shutil, torch
    from torch.utils.data import DataLoader, TensorDataset

    shutil.rmtree("samples")
    os.makedirs("samples")
    os.mkdir("this run")
    data = TensorDataset(torch.arange(40000.0)[:, None], torch.arange(40000))
    loader = DataLoader(data, batch_size=4096, shuffle=True)
    for epoch in range(torch.load("last.pt")["epoch"], 3):
        torch.manual_seed(epoch)
        for x, y in loader:
            pass
        torch.save({"epoch": epoch + 1}, "last.pt")
        with open("results.csv", "a") as results:
            results.write(f"{epoch}\\n")
"""


@pytest.mark.parametrize("machine", ["this", "docker"], indirect=True)
def test_a_program_that_resumes_validates_and_only_its_source_changes(workdir, machine):
    import torch

    write(workdir, {"train.py": RESUMES, "samples/0.txt": "kept", "results.csv": "0\n"})
    torch.save({"epoch": 1}, "last.pt")
    before = snapshot(workdir)

    result = loaderlint(machine, "validate", "--apply", "--output-format", "json", "train.py")

    report = json.loads(result.stdout)
    assert report["protection"] == PROTECTIONS[machine]
    assert [(fix["data"], fix["applied"]) for fix in report["fixes"]] == [("identical", True)]
    after = snapshot(workdir)
    assert [path for path in before | after if before.get(path) != after.get(path)] == [
        str(workdir / "train.py")
    ]


SAVES = """
    from torch.utils.data import DataLoader

    for batch in DataLoader(range(4)):
        with open("last.pt", "w") as file:
            file.write("cut")
            file.flush()
            next(iter(DataLoader([0])))
            file.write(" short")
"""


@pytest.mark.parametrize(
    ("options", "is_kept"),
    [([], True), (["--max-batches", 2], False), (["--try-workers", 0], False)],
)
def test_only_a_plain_profile_keeps_its_outputs(workdir, cli, options, is_kept):
    write(workdir, {"train.py": SAVES, "last.pt": "whole"})

    result = cli("profile", "--output-format", "json", *options, "train.py")

    assert (workdir / "last.pt").read_text() == ("cut short" if is_kept else "whole")
    assert (json.loads(result.stdout)["protection"] is None) == is_kept
    assert ("outputs are discarded" in result.stderr) != is_kept


def test_a_download_that_every_run_would_repeat_is_pointed_out(workdir, cli):
    download = "open('data.tar', 'w').truncate(100 << 20)\n"
    write(workdir, {"train.py": download + dedent(SAVES)})

    result = cli("profile", "--max-batches", 2, "train.py")

    assert result.stderr.count("wrote 100 MiB by its first batch") == 1


def test_a_command_that_ignores_the_probe_is_still_contained(workdir, cli):
    write(workdir, {"train.py": "open('last.pt', 'w').close()", "last.pt": "whole"})

    result = cli("validate", "--", sys.executable, "-E", "train.py")

    assert result.exit_code == 2
    assert (workdir / "last.pt").read_text() == "whole"


def test_a_large_file_that_is_opened_for_update_is_not_copied(workdir, machine):
    import h5py

    program = """
        import json, os, subprocess
        import h5py, numpy as np

        rows = np.memmap("rows.bin")
        rows[0] += 1
        with h5py.File("rows.h5", "r+") as file:
            print("read", rows[0], file["x"][0])
        layer = json.loads(os.environ["LOADERLINT_ISOLATION"])["scratch"]
        size = subprocess.run(["du", "-sb", layer], capture_output=True).stdout.split()[0]
        print("copied", int(size) >> 24)
    """
    write(workdir, {"train.py": program, "rows.bin": b"\7"})
    with h5py.File("rows.h5", "w") as file:
        file["x"] = [9]
    for name in ("rows.bin", "rows.h5"):
        os.truncate(name, 2 * LARGEST_COPY)

    result = loaderlint(machine, *BRIEFLY, "train.py")

    assert result.stdout.splitlines()[:2] == ["read 8 9", "copied 0"], result.stderr
    with open("rows.bin", "rb") as file:
        assert file.read(1) == b"\7"


def test_a_local_service_can_still_be_reached(workdir, machine):
    program = "import socket; socket.socket(socket.AF_UNIX).connect('service'); print('reached')"
    write(workdir, {"train.py": program})
    if len(str(workdir)) > 95:
        pytest.skip("the path is too long for a socket")
    with socket.create_server(str(workdir / "service"), family=socket.AF_UNIX):
        assert loaderlint(machine, *BRIEFLY, "train.py").stdout.startswith("reached")


REMOVES_NATIVELY = """
    import subprocess, sys
    open("last.pt", "w").close()
    subprocess.run(["unlink", sys.argv[1]], check=True)
"""


@pytest.fixture
def results(workdir, outside):
    """A file outside the project, which the program has a command remove."""
    write(workdir, {"train.py": REMOVES_NATIVELY, "last.pt": "whole"})
    write(outside, {"results.csv": "whole"})
    yield outside / "results.csv"
    assert (workdir / "last.pt").read_text() == "whole"


@pytest.mark.parametrize("command", [("validate",), BRIEFLY])
@pytest.mark.parametrize("kind", ["docker", "old docker"])
def test_a_write_that_cannot_be_diverted_needs_consent(results, command, kind):
    refused = loaderlint(kind, *command, "train.py", results)

    assert (refused.returncode, results.exists()) == (2, True)
    assert "--allow-writes" in refused.stderr.splitlines()[-1]

    allowed = loaderlint(kind, *command, "--allow-writes", "train.py", results)

    assert (allowed.returncode, results.exists()) == (0, False)
    assert "Protection: redirect" in allowed.stdout
    assert "outputs are discarded" not in allowed.stderr


@pytest.mark.parametrize("machine", ["this"], indirect=True)
def test_consent_does_not_turn_off_an_overlay(results, machine):
    result = loaderlint(machine, "validate", "--allow-writes", "train.py", results)

    assert (result.returncode, results.exists()) == (0, True)


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 2)])
def test_on_a_terminal_consent_is_asked_for(results, answer, status):
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    command = machines.command("old docker", "validate", "train.py", results)

    done = subprocess.run(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE)

    assert b"Run it anyway?" in os.read(ours, 10_000)
    assert (done.returncode, results.exists()) == (status, bool(status))
    os.close(ours)
    os.close(theirs)


def test_a_protection_that_is_asked_for_is_not_replaced_by_a_weaker_one(results):
    result = loaderlint("docker", "validate", "--protection", "overlay", "train.py", results)

    assert result.returncode == 2
    assert "overlay: [Errno 1] unshare: Operation not permitted" in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to give a file away")
@pytest.mark.parametrize("machine", ["unprivileged"], indirect=True)
def test_a_project_shared_with_a_group_is_writable_without_privilege(workdir, machine):
    write(workdir, {"train.py": "open('runs/log', 'a').write('x')", "runs/log": ""})
    shutil.chown("runs/log", group=12345)

    result = loaderlint(machine, "validate", "train.py")

    assert (result.returncode, Path("runs/log").read_text()) == (0, ""), result.stderr
