"""`validate` and `profile` on notebooks."""

import json
import sys

import pytest

from loaderlint.runtime.notebook_source import runnable_text
from loaderlint.source.document import Document
from support import write
from support.programs import notebook
from support.repositories import commit

TRAINING = notebook(
    "md:# Training",
    "!pip install -q no-such-package \\\n   another\n%matplotlib inline\nimport torch",
    "%%time\nfrom torch.utils.data import DataLoader\nsize = int(open('size.txt').read())",
    "loader = DataLoader(range(size), batch_size=4)\ntorch.ones?",
    "%%time\nfor step in range(30):\n    batch = next(iter(loader))\n    %pwd",
)


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("x = 7 \\\n% 2\ny = '''\n!ls\n'''", "x = 7 \\\n% 2\ny = '''\n!ls\n'''"),
        ("%time for x in y: pass", "for x in y: pass"),
        ("x = %timeit -n 1 -r1 -o f(\n1)", "x = f(\n1)"),
        ("%%time\n%%capture out\nx = 1", "\n\nx = 1"),
        (
            "if x:\n    !ls \\\n -l\n    f??",
            "if x:\n    get_ipython().system('ls   -l')\n\n    None",
        ),
        ("%%bash\necho (\nls", "get_ipython().run_cell_magic('bash', '', 'echo (\\nls\\n')\n\n"),
        ("cd ../data", "get_ipython().run_line_magic('cd', '../data')"),
        ("  x = 1\n  y = 2", "x = 1\ny = 2"),
        ("x = 1\nsome prose\ny = 2", "\nraise SyntaxError('invalid syntax')\n"),
    ],
)
def test_a_cell_becomes_python_with_the_same_rows(cell, python):
    text = runnable_text(Document("a.ipynb", notebook(cell, "last")))

    assert text.partition("\nlast\n")[0] == python
    assert python.count("\n") == cell.count("\n")


def test_magics_and_shell_lines_do_what_they_do_in_jupyter(workdir, cli, capfd):
    cells = notebook(
        "name = 'made'\n!mkdir {name} && python -m pip install -q 'a>=1; b' && touch $name/a",
        "from __future__ import annotations\nimport asyncio\nawait asyncio.sleep(0)",
        "%cd /no/such/folder\n%cd made\n%env SIZE=3",
        "%%writefile helper.py\nimport os\nsize = os.environ['SIZE']",
        "%%bash\necho $SIZE > b",
        "%%script false\nnot run",
        "%run helper\nimport helper\nfiles = !ls -p | grep -v /\n%store -r files",
        "import __main__, sys\ndisplay(__main__.size, helper.size, files.s, sys.argv[1:])",
        "md:Text",
        "def fail():\n    raise KeyError('its own error')",
        "%%time\nfail()",
    )
    write(workdir, {"notebooks/a.ipynb": cells})

    result = cli("profile", "notebooks/a.ipynb", "--fast")

    printed = capfd.readouterr()
    assert printed.out == "3 3 a b helper.py ['--fast']\n"
    assert "skipped `python -m pip install -q 'a>=1; b'`" in printed.err
    assert "skipped %store" in printed.err
    assert 'a.ipynb", cell 11, line 2' in printed.err and "cell 10, line 2, in fail" in printed.err
    assert result.exit_code == 2
    assert (workdir / "notebooks/made/b").read_text() == "3\n"


def test_a_profile_gives_places_by_cell(workdir, report):
    write(workdir, {"nb/train.ipynb": TRAINING, "nb/size.txt": "40"})

    status, data = report("profile", "nb/train.ipynb")

    (loader,), (finding,) = data["loaders"], data["findings"]
    assert (loader["filename"], loader["cell"], loader["location"]["row"]) == (
        "nb/train.ipynb",
        4,
        1,
    )
    assert (finding["code"], finding["cell"], finding["location"]["row"]) == ("LL101", 5, 3)
    assert (status, loader["findings"]) == (0, ["LL101"])
    assert (workdir / "nb/train.ipynb").read_bytes() == TRAINING


def test_a_fix_is_measured_and_written_into_its_cells(workdir, judge):
    write(workdir, {"nb/train.ipynb": TRAINING, "nb/size.txt": "40"})

    fix = judge("--apply", "nb/train.ipynb")["iterator-in-loop"]

    assert (fix["cell"], fix["data"], fix["applied"]) == (5, "resampled", True)
    assert [(each["cell"], each["location"]["row"]) for each in fix["loaders"]] == [(4, 1)]
    before, after = json.loads(TRAINING), json.loads((workdir / "nb/train.ipynb").read_bytes())
    last = "".join(after["cells"][-1]["source"])
    assert last.startswith("%%time\n") and last.endswith("%pwd") and "iter(loader)" not in last
    for cell in (*before["cells"], *after["cells"]):
        del cell["source"]
    assert after == before


def test_an_edited_notebook_is_compared_with_its_revision(workdir, report, waits):
    commit(workdir, {"nb/train.ipynb": TRAINING, "nb/size.txt": "40"})
    write(workdir, {"nb/train.ipynb": TRAINING.replace(b"range(size)", b"range(1, size + 1)")})
    waits(lambda text, batches: 1.0)

    status, data = report("validate", "--against", "HEAD", "nb/train.ipynb")

    assert (status, data["change"]["data"]) == (1, "different")
    assert data["change"]["first_difference"]["loader"] == "nb/train.ipynb:cell 4:1"


@pytest.mark.parametrize("program", [["train.py"], ["train.ipynb"], ["--", "python", "train.py"]])
@pytest.mark.parametrize("command", ["validate", "profile"])
def test_a_missing_module_points_to_the_interpreter(workdir, cli, command, program):
    code = "import not_installed"
    write(workdir, {"train.py": code, "train.ipynb": notebook(code)})

    result = cli(command, "--python", sys.executable, *program)

    assert result.exit_code == 2
    assert f"{sys.executable} has no module `not_installed`" in result.stderr
    assert "--python" in result.stderr
