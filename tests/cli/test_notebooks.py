import json

import pytest

from support.samples import DRAW, NOTE, WARNING, notebook

LOOP = f"%%time\nfor step in range(1000):\n    {DRAW}\n    !nvidia-smi\n    net.update(batch)"
CELLS = (
    "## Training ✓",
    "%matplotlib inline\n!pip install torch\nfrom torch.utils.data import DataLoader",
    "files = !ls\nloader = DataLoader(data, 8)\nloader?",
    "%%bash\nfor DataLoader in next iter; do echo; done",
    LOOP,
)


def cells_of(path):
    return json.loads(path.read_text())["cells"]


def test_names_carry_between_cells_and_rows_are_the_cells_own(cli, put):
    put({"a.ipynb": notebook(*CELLS)})
    [finding] = json.loads(cli("check", "--output-format", "json").stdout)
    assert (finding["severity"], finding["cell"]) == ("error", 5)
    assert finding["location"] == {"row": 3, "column": 13}
    assert [(r["cell"], r["location"]["row"]) for r in finding["related"]] == [(5, 2), (3, 2)]
    assert cli("check", "--output-format", "concise").stdout.startswith("a.ipynb:cell 5:3:13: ")


def test_a_fix_changes_the_source_of_cells_and_nothing_else(cli, put, workdir):
    put({"a.ipynb": notebook(*CELLS)})
    assert "+++ a.ipynb:cell 5\n" in cli("check", "--diff", "--unsafe-fixes").stdout
    assert cli("check", "--fix", "--unsafe-fixes").exit_code == 0
    sources = ["".join(cell["source"]) for cell in cells_of(workdir / "a.ipynb")]
    assert (workdir / "a.ipynb").read_text() == notebook(*sources)
    assert [sources[n] for n in (0, 2, 3)] == [CELLS[n] for n in (0, 2, 3)]
    assert sources[4].startswith("%%time\n")
    assert (DRAW in sources[4], "!nvidia-smi" in sources[4]) == (False, True)


def test_add_ignore_writes_into_the_cell(cli, found, put, workdir):
    last_line = f"for step in range(1000):\n    {DRAW}"
    put({"a.ipynb": notebook(*CELLS[:3], last_line, "")})
    cli("check", "--add-ignore")
    silenced = f"{last_line}  # loaderlint: ignore[LL101]"
    assert (workdir / "a.ipynb").read_text() == notebook(*CELLS[:3], silenced, "")
    assert found() == []


def test_an_unused_comment_leaves_a_cell_without_a_blank_line(cli, put, workdir):
    put({"a.ipynb": notebook("a = 1\n# loaderlint: ignore-file[LL101]", NOTE)})
    cli("check", "--fix")
    assert (workdir / "a.ipynb").read_text() == notebook("a = 1", "size = 1\n")


def test_a_notebook_on_standard_input_comes_back_as_one(cli):
    result = cli("check", "--fix", "--stdin-filename", "a.ipynb", input=notebook(NOTE))
    assert result.stdout == notebook("size = 1\n")


@pytest.mark.parametrize(
    "files",
    [
        {"a.ipynb": notebook(WARNING, kernelspec={"language": "julia"})},
        {"a.ipynb": notebook()},
        {"a.ipynb": notebook("## " + WARNING)},
        {".ipynb_checkpoints/a-checkpoint.ipynb": notebook(WARNING)},
    ],
    ids=["another language", "no cells", "markdown", "checkpoint"],
)
def test_what_is_not_python_is_passed_over(found, put, files):
    put(files)
    assert found() == []
