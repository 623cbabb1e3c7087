"""`--fix`, `--diff`, and the same through standard input."""

import shutil
import subprocess

import pytest

from loaderlint.engine.session import Session
from support.samples import CLEAN, DRAW, NOTE, WARNING


def test_fix_applies_only_safe_fixes(cli, put, workdir):
    put({"a.py": WARNING + NOTE})
    result = cli("check", "--fix")
    assert (workdir / "a.py").read_text() == WARNING + "size = 1\n"
    assert "Fixed 1 finding.\nRemaining: 1 warning.\n" in result.stdout


def test_unsafe_fixes_need_both_flags_and_a_second_run_changes_nothing(cli, put, workdir):
    put({"a.py": WARNING})
    assert "1 can be fixed with `--fix`." in cli("check", "--unsafe-fixes").stdout
    assert (workdir / "a.py").read_text() == WARNING
    assert cli("check", "--fix", "--unsafe-fixes").stdout == "Fixed 1 finding.\n"
    fixed = (workdir / "a.py").read_text()
    assert DRAW not in fixed
    assert cli("check", "--fix", "--unsafe-fixes").stdout == "All checks passed.\n"
    assert (workdir / "a.py").read_text() == fixed


def test_flags_overrule_the_fix_settings(cli, put, workdir):
    put({"a.py": WARNING + NOTE, "loaderlint.toml": "fix = true\nunsafe-fixes = true"})
    cli("check", "--no-fix")
    assert (workdir / "a.py").read_text() == WARNING + NOTE
    cli("check", "--no-unsafe-fixes")
    assert (workdir / "a.py").read_text() == WARNING + "size = 1\n"
    assert cli("check").exit_code == 0


def test_a_read_only_file_keeps_its_finding(cli, put, workdir):
    put({"a.py": NOTE, "b.py": NOTE})
    (workdir / "a.py").chmod(0o444)
    result = cli("check", "--fix")
    assert result.exit_code == 2
    assert "a.py: not changed: the file is read-only" in result.stderr
    assert "Fixed 1 finding.\nRemaining: 1 note." in result.stdout
    assert (workdir / "a.py").read_text() == NOTE


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize(
    "data",
    [
        WARNING.encode(),
        WARNING.rstrip().encode(),
        WARNING.replace("\n", "\r\n").encode("utf-8-sig"),
        b"# coding: latin-1\n"
        + WARNING.replace("(batch)", "(batch)  # caf\xe9 \x1b[1m").encode("latin-1"),
    ],
    ids=["plain", "no last line end", "windows", "latin-1 and an escape"],
)
def test_the_diff_writes_nothing_and_applies_as_the_fix_would(cli, put, workdir, data):
    put({"my runs/a.py": data})
    path = workdir / "my runs/a.py"
    result = cli("check", "--diff", "--fix", "--unsafe-fixes")
    assert (result.stderr, path.read_bytes()) == ("Would fix 1 finding.\n", data)
    subprocess.run(["git", "apply", "-p0"], input=result.stdout_bytes, check=True)
    patched = path.read_bytes()
    path.write_bytes(data)
    cli("check", "--fix", "--unsafe-fixes")
    assert patched == path.read_bytes() != data


def test_a_coloured_diff_shows_escapes_as_text(cli, put):
    put({"a.py": "# \x1b[2J\n" + NOTE})
    shown = cli("check", "--diff", env={"FORCE_COLOR": "1"}).stdout
    assert "\x1b[32m+size = 1\x1b[0m" in shown
    assert " # \\x1b[2J\n" in shown


def test_standard_input_needs_no_name(found):
    assert found("-", input=WARNING) == ["-:6 LL101"]


def test_a_buffer_is_checked_in_its_project_and_in_place_of_its_file(cli, put):
    put(
        {
            "src/engine.py": CLEAN,
            "src/main.py": """
                from torch.utils.data import DataLoader
                from engine import train
                train(net, DataLoader(data, 8))
            """,
        }
    )
    unsaved = WARNING.replace(": DataLoader", "")
    result = cli("check", "--stdin-filename", "src/engine.py", "-", input=unsaved)
    assert result.stdout.startswith("error[LL101")
    assert "src/engine.py:6:17" in result.stdout
    assert "src/main.py:3:12" in result.stdout


def test_a_buffer_gets_the_settings_of_its_folder(found, put):
    put({"old/loaderlint.toml": 'ignore = ["LL101"]'})
    assert found("--stdin-filename", "old/new.py", input=WARNING) == []
    assert found("--stdin-filename", "new.py", input=WARNING) == ["new.py:6 LL101"]


def test_paths_beside_standard_input_are_passed_over_with_a_word(cli, put):
    put({"a.py": WARNING})
    result = cli("check", "-", "a.py", input=CLEAN)
    assert (result.exit_code, "a.py: not checked" in result.stderr) == (0, True)


def test_a_fixed_buffer_goes_to_standard_output_and_the_file_stays(cli, put, workdir):
    put({"a.py": CLEAN})
    buffer = (WARNING + NOTE).replace("\n", "\r\n").encode()
    result = cli("check", "--fix", "--stdin-filename", "a.py", "-", input=buffer)
    assert result.stdout_bytes == buffer.replace(b"  # loaderlint: ignore[LL101]", b"")
    assert (result.exit_code, "LL101" in result.stderr) == (1, True)
    assert (workdir / "a.py").read_text() == CLEAN


@pytest.mark.parametrize(
    ("buffer", "flags"),
    [
        (CLEAN, ""),
        ("def f(DataLoader(:\n", ""),
        (NOTE, "--stdin-filename old/a.py --exclude old --force-exclude"),
        ("{ torn", "--stdin-filename a.ipynb"),
    ],
    ids=["clean", "half typed", "excluded", "unreadable"],
)
def test_a_buffer_with_nothing_to_fix_comes_back_whole(cli, buffer, flags):
    assert cli("check", "--fix", "-", *flags.split(), input=buffer).stdout == buffer


def test_a_buffer_survives_an_internal_error(cli, monkeypatch):
    monkeypatch.setattr(Session, "check_document", lambda self, document: 1 / 0)
    result = cli("check", "--fix", "--stdin-filename", "a.py", input=NOTE)
    assert (result.exit_code, result.stdout) == (2, NOTE)
    assert "a.py: internal error: ZeroDivisionError" in result.stderr


def test_the_diff_of_a_buffer_comes_without_its_source(cli):
    result = cli("check", "--diff", "--stdin-filename", "a.py", input=NOTE)
    assert result.stdout == f"--- a.py\n+++ a.py\n@@ -1 +1 @@\n-{NOTE}+size = 1\n"
