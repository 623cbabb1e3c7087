"""The magics and shell lines of IPython that bear on what a notebook loads.

IPython need not be installed, and would hide the code of a cell magic from the probe.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from typing import Any

from . import frames

_ALIASES = ("ls", "cat", "mkdir", "rmdir", "rm", "mv", "cp", "pip", "conda", "mamba", "uv")
_FOR_DISPLAY = (
    *("matplotlib", "config", "load_ext", "reload_ext", "autoreload", "aimport", "precision"),
    *("tensorboard", "watermark", "who", "whos", "xmode", "pdb", "tensorflow_version"),
    *("html", "HTML", "markdown", "latex", "javascript", "js", "svg"),
)
_FIELD = re.compile(r"([{}$])\1|\{([^{}]+)\}|\$([\w.]+)(?=(?:[^']*'[^']*')*[^']*$)")
_INSTALLER = re.compile(
    r"(?<![^\s;&|(])(?:sudo +)?(?:\S*python[\d.]* +-m +|uv +)?"
    r"(?:\S*pip[\d.]*|conda|mamba|apt|apt-get|uv) +(?:-\S+ +)*"
    r"(?:install|uninstall|update|upgrade|add|remove)\b(?:\\\n|'[^']*'|\"[^\"]*\"|[^;|&\n]|(?<=>)&)*"
)


class Lines(list[str]):
    """What `files = !ls` gives."""

    @property
    def s(self) -> str:
        return " ".join(self)

    @property
    def n(self) -> str:
        return "\n".join(self)


class Shell:
    """What `get_ipython()` gives, with the methods that IPython translates its syntax into."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.user_ns = namespace

    def system(self, command: str) -> None:
        self.user_ns["_exit_code"] = _run(self._expanded(command)).returncode

    def getoutput(self, command: str) -> Lines:
        done = _run(self._expanded(command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return Lines(done.stdout.decode(errors="replace").splitlines())

    def run_line_magic(self, name: str, line: str) -> Any:
        if name in _ALIASES:
            self.system(f"{name} {line}")
        elif name in ("sx", "system"):
            return self.getoutput(line)
        elif name == "cd":
            _change_folder(self._expanded(line))
        elif name == "pwd":
            return os.getcwd()
        elif name in ("env", "set_env"):
            variable, *value = re.split(r"\s*=\s*|\s+", self._expanded(line), maxsplit=1)
            if not value:
                return os.environ.get(variable) if variable else dict(os.environ)
            os.environ[variable] = value[0]
        elif name == "run" and not re.match(r"-m\b|\S*\.ipynb", line):
            self._run_script(shlex.split(self._expanded(line)))
        elif name not in _FOR_DISPLAY:
            _say(f"skipped %{name} {line}: this magic is not supported")
        return None

    def run_cell_magic(self, name: str, line: str, body: str) -> None:
        words = shlex.split(self._expanded(line))
        program = words[0] if name == "script" and words else name
        if name in ("writefile", "file"):
            mode = "a" if words[0] in ("-a", "--append") else "w"
            with open(os.path.expanduser(words[-1]), mode, encoding="utf-8") as file:
                file.write(body)
            importlib.invalidate_caches()
        elif program in ("bash", "sh", "shell"):
            _run(body, check="--no-raise-error" not in words)
        elif program in ("python", "python3"):
            subprocess.run([sys.executable, "-"], input=body.encode(), check=True)
        # `%%script false` and `%%script echo` are how a cell is turned off.
        elif program not in (*_FOR_DISPLAY, "false", "true", "echo"):
            _say(f"skipped a %%{name} cell: this magic is not supported")

    def _run_script(self, words: list[str]) -> None:
        shared = self.user_ns if words[0] == "-i" else None
        script, *arguments = words[1:] if words[0].startswith("-") else words
        path = os.path.abspath(script if os.path.exists(script) else f"{script}.py")
        before, sys.argv = sys.argv, [path, *arguments]
        sys.path.insert(0, os.path.dirname(path))
        try:
            made = runpy.run_path(path, shared, "__main__")
            self.user_ns.update(each for each in made.items() if not each[0].startswith("__"))
        except SystemExit as stop:
            if stop.code:
                raise
        finally:
            sys.argv = before
            sys.path.remove(os.path.dirname(path))

    def _expanded(self, line: str) -> str:
        """With `{expression}` and `$name` filled in. If one fails, all are left to the shell."""
        callers = frames.outwards(sys._getframe())
        caller = next(each for each in callers if each.f_code.co_filename != __file__)
        names = {**self.user_ns, **caller.f_locals}

        def filled(field: re.Match[str]) -> str:
            return field[1] or str(eval(f"f'''{{{field[2] or field[3]}}}'''", names))

        with contextlib.suppress(Exception):
            return _FIELD.sub(filled, line)
        return line


def _run(command: str, **options: Any) -> subprocess.CompletedProcess[bytes]:
    def skipped(installer: re.Match[str]) -> str:
        _say(f"skipped `{installer[0].strip()}`: measuring installs nothing")
        return "true "

    environment = dict(os.environ)
    if sys.prefix != sys.base_prefix:
        # `!python` is the kernel's own, as if its virtual environment were active.
        folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
        environment["PATH"] = os.pathsep.join(folders)
    sys.stdout.flush()
    done = subprocess.run(
        _INSTALLER.sub(skipped, command),
        shell=True,
        executable=shutil.which("bash") if os.name == "posix" else None,
        stdin=subprocess.DEVNULL,
        env=environment,
        **options,
    )
    importlib.invalidate_caches()
    return done


def _change_folder(line: str) -> None:
    folder = re.sub(r"^-q\s+", "", line).strip("'\"").replace("\\ ", " ")
    try:
        os.chdir(os.path.expanduser(folder or "~"))
    except OSError as error:
        # IPython goes on too, as past the `%cd /content` of a notebook from Colab.
        print(error, file=sys.stderr)


def _say(message: str) -> None:
    print(f"loaderlint: {message}", file=sys.stderr)
