import json
import os
import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import jsonschema
import pytest

from loaderlint.engine.configuration import OUTPUT_FORMATS
from support import write
from support.samples import CLEAN, DRAW, ERROR, NOTE, WARNING, notebook

AWKWARD_NAME = 'runs, 100%0A: <b>&"é#\n::error::\x1b[2J.py'
AWKWARD = """\
from torch.utils.data import DataLoader
feeds = {'%25,:<i>&{0}\x1b[2J': DataLoader(data)}
for step in range(1000):
    x, y = next(iter(feeds['%25,:<i>&{0}\x1b[2J']))
    x.cuda()
"""
MIXED = {"a.py": ERROR, "b.py": WARNING + NOTE, "c.ipynb": notebook("## Title", WARNING)}


@pytest.fixture
def report(cli, workdir, monkeypatch):
    for variable in ("GITHUB_WORKSPACE", "CI_PROJECT_DIR"):
        monkeypatch.delenv(variable, raising=False)

    def invoke(output_format, files, *args, **options):
        write(workdir, files)
        flags = ("--select", "LL0,LL101", "--output-format", output_format)
        result = cli("check", *flags, *args, **options)
        assert result.stderr == ""
        return result.stdout

    return invoke


def annotations(text):
    """Read as the Actions runner reads them."""
    found = []
    for line in text.splitlines():
        command, listed, message = re.fullmatch(r"::(\w+) (.*?)::(.*)", line).groups()
        pairs = (pair.split("=", 1) for pair in listed.split(","))
        found.append({"command": command, "message": unquote(message)})
        found[-1].update((name, unquote(value)) for name, value in pairs)
    return found


def test_full_shows_source_related_places_and_the_remedy(report):
    lines = report("full", {"a.py": ERROR}, "-q").splitlines()
    assert lines[0].startswith("error[LL101 iterator-in-loop]: `loader` is started again")
    assert lines[1:7] == [
        " --> a.py:7:17",
        "7 |         batch = next(iter(loader))",
        "  |                 ^^^^^^^^^^^^^^^^^^",
        " ::: a.py:6:5",
        "6 |     for step in range(1000):",
        "  |     ------------------------ repeated here",
    ]
    assert [line.split(":")[0] for line in lines[-3:]] == ["  = help", "  = unsafe fix", ""]


def test_full_lines_its_marks_up_after_tabs_and_wide_characters(report):
    source = WARNING.replace("    ", "\t").replace("batch =", "批次 =")
    assert f"  | {' ' * 15}{'^' * 18}\n" in report("full", {"a.py": source})


@pytest.mark.parametrize("output_format", OUTPUT_FORMATS)
def test_colour_is_for_people_and_can_be_refused(report, output_format):
    forced = report(output_format, MIXED, env={"FORCE_COLOR": "1"})
    plain = report(output_format, MIXED, env={"FORCE_COLOR": "1", "NO_COLOR": "1"})
    assert ("\x1b[" in forced) == (output_format in ("full", "concise"))
    assert re.sub(r"\x1b\[[\d;]*m", "", forced) == plain


def test_concise(report):
    assert [line.split()[:4] for line in report("concise", MIXED, "-q").splitlines()] == [
        ["a.py:7:17:", "error", "LL101", "`loader`"],
        ["b.py:6:17:", "warning", "LL101", "`loader`"],
        ["b.py:8:11:", "note", "LL002", "[*]"],
        ["c.ipynb:cell", "2:6:17:", "warning", "LL101"],
    ]


def test_json_keeps_its_contract(report):
    [finding] = json.loads(report("json", {"a.py": WARNING.replace(DRAW, f"'😀'; {DRAW}")}))
    assert finding.pop("message").startswith("`loader`")
    assert finding.pop("help")
    assert finding["fix"].pop("message")
    assert finding == {
        "code": "LL101",
        "name": "iterator-in-loop",
        "severity": "warning",
        "filename": "a.py",
        "cell": None,
        "location": {"row": 6, "column": 22},
        "end_location": {"row": 6, "column": 40},
        "related": [
            {
                "message": "repeated here",
                "filename": "a.py",
                "cell": None,
                "location": {"row": 5, "column": 5},
            }
        ],
        "fix": {"applicability": "unsafe"},
        "fix_withheld": None,
        "format_version": 1,
    }


def test_json_lines_holds_the_same_objects(report):
    lines = report("json-lines", MIXED).splitlines()
    assert [*map(json.loads, lines)] == json.loads(report("json", MIXED))


def test_a_clean_run_gives_an_empty_report(report):
    files = {"a.py": CLEAN}
    assert report("json-lines", files) == report("github", files) == ""
    assert report("json", files) == report("gitlab", files) == "[]\n"
    assert json.loads(report("sarif", files))["runs"][0]["results"] == []
    root = ElementTree.fromstring(report("junit", files))
    assert (root.get("failures"), len(root.findall(".//testcase"))) == ("0", 1)


def test_github(report):
    found = annotations(report("github", MIXED))
    assert [(a["command"], a["file"], a["line"], a["col"], a["endColumn"]) for a in found] == [
        ("error", "a.py", "7", "17", "35"),
        ("warning", "b.py", "6", "17", "35"),
        ("notice", "b.py", "8", "11", "38"),
        ("warning", "c.ipynb", "1", "1", "1"),
    ]
    assert found[3]["message"].startswith("c.ipynb:cell 2:6:17: LL101 `loader`")
    assert "\na.py:5:14: loader built here\nhelp: " in found[0]["message"]


def test_github_gives_no_columns_across_lines(report):
    source = WARNING.replace("iter(loader)", "\n iter(loader)")
    [found] = annotations(report("github", {"a.py": source}))
    assert (found["line"], found["endLine"], "col" in found) == ("6", "7", False)


def test_gitlab(report):
    issues = json.loads(report("gitlab", MIXED))
    assert [(i["check_name"], i["severity"], i["location"]["lines"]["begin"]) for i in issues] == [
        ("LL101", "critical", 7),
        ("LL101", "major", 6),
        ("LL002", "info", 8),
        ("LL101", "major", 1),
    ]
    assert issues[3]["description"].startswith("LL101: Cell 2, line 6: `loader`")


def test_fingerprints_differ_between_copies_and_outlive_a_move(report):
    def fingerprints(source):
        return [issue["fingerprint"] for issue in json.loads(report("gitlab", {"a.py": source}))]

    twice = f"{WARNING}        {DRAW}\n"
    assert len(set(fingerprints(twice))) == 2
    assert fingerprints("import os\n" + twice.replace("    ", "\t")) == fingerprints(twice)


@pytest.mark.parametrize("variable", ["GITHUB_WORKSPACE", "CI_PROJECT_DIR"])
def test_paths_start_at_the_top_of_the_checkout(report, workdir, monkeypatch, variable):
    write(workdir, {"src/a.py": WARNING})
    monkeypatch.chdir(workdir / "src")
    monkeypatch.setenv(variable, str(workdir))
    assert annotations(report("github", {}))[0]["file"] == "src/a.py"
    assert json.loads(report("gitlab", {}))[0]["location"]["path"] == "src/a.py"
    assert '"uri": "src/a.py"' in report("sarif", {})


def test_sarif_has_what_code_scanning_requires(report):
    log = json.loads(report("sarif", MIXED))
    [run] = log["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert (log["version"], run["tool"]["driver"]["name"]) == ("2.1.0", "loaderlint")
    for rule in rules:
        assert 0 < len(rule["shortDescription"]["text"]) <= 1024
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024
        assert "## Remedy" in rule["help"]["text"]
    results = run["results"]
    assert [result["level"] for result in results] == ["error", "warning", "note", "warning"]
    assert [rules[r["ruleIndex"]]["id"] for r in results] == [r["ruleId"] for r in results]
    assert len({str(result["partialFingerprints"]) for result in results}) == 4
    assert results[0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a.py"},
        "region": {"startLine": 7, "startColumn": 17, "endLine": 7, "endColumn": 35},
    }
    assert results[0]["relatedLocations"][-1]["message"]["text"] == "loader built here"


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason="needs a copy of OASIS's schema")
@pytest.mark.parametrize(
    "files", [{"a.py": CLEAN}, {**MIXED, AWKWARD_NAME: AWKWARD, "d.ipynb": "{"}]
)
def test_sarif_fits_the_schema(report, files):
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_text())
    checker = jsonschema.FormatChecker()
    jsonschema.validate(json.loads(report("sarif", files)), schema, format_checker=checker)


def test_junit(report):
    root = ElementTree.fromstring(report("junit", MIXED))
    assert (root.get("tests"), root.get("failures")) == ("4", "4")
    suites = [(suite.get("name"), suite.get("failures"), len(suite)) for suite in root]
    assert suites == [("a.py", "1", 1), ("b.py", "2", 2), ("c.ipynb", "1", 1)]
    assert root[0][0].get("name") == "LL101 iterator-in-loop at a.py:7:17"
    assert root[0][0][0].get("type") == "error"


@pytest.mark.parametrize("output_format", OUTPUT_FORMATS)
def test_no_path_or_source_steers_a_terminal_or_starts_a_line(report, output_format):
    text = report(output_format, {AWKWARD_NAME: AWKWARD})
    assert "LL101" in text
    assert "\x1b" not in text
    assert "\n::error::" not in text


def test_awkward_paths_and_source_are_read_back_as_they_were(report):
    files = {AWKWARD_NAME: AWKWARD}
    [finding] = json.loads(report("json", files))
    message = finding["message"]
    assert finding["filename"] == AWKWARD_NAME
    assert "%25,:<i>&{0}\x1b[2J" in message
    shown = message.replace("\x1b", "\\x1b")

    [annotation] = annotations(report("github", files))
    assert annotation["file"] == AWKWARD_NAME.replace("\x1b", "\\x1b")
    assert shown in annotation["message"]

    [issue] = json.loads(report("gitlab", files))
    assert (issue["location"]["path"], issue["description"]) == (AWKWARD_NAME, f"LL101: {message}")

    [result] = json.loads(report("sarif", files))["runs"][0]["results"]
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert re.fullmatch(r"[\w%.]+", uri, re.ASCII)
    assert (unquote(uri), result["message"]["text"].format()) == (AWKWARD_NAME, message)

    case = ElementTree.fromstring(report("junit", files))[0][0]
    assert case.get("file") == AWKWARD_NAME.replace("\x1b", "\\x1b").replace("\n", "\\n")
    assert case[0].get("message") == shown


@pytest.mark.parametrize("output_format", OUTPUT_FORMATS)
def test_a_name_that_is_not_utf_8_is_still_reported(report, workdir, output_format):
    try:
        (workdir / os.fsdecode(b"caf\xe9.py")).write_text(WARNING)
    except (OSError, UnicodeError):
        pytest.skip("this file system refuses such names")
    assert re.search(r"caf(\\udce9|%E9)\.py", report(output_format, {}))


def test_github_says_where_the_findings_beyond_its_limit_are(report, workdir):
    files = {f"a{number}.py": WARNING for number in range(12)} | {"b.py": NOTE, "c.py": ERROR}
    files["d.ipynb"] = "{ torn"
    summary = workdir / "summary.md"
    summary.write_text("earlier\n")
    notice, *rest = annotations(report("github", files, env={"GITHUB_STEP_SUMMARY": str(summary)}))
    assert notice["message"].endswith(
        "leaves out 3 findings. All 15 are in this step's log and in the job summary."
    )
    assert [each["file"] for each in rest[:3]] == ["c.py", "a0.py", "d.ipynb"]
    assert len(rest) == summary.read_text().count("<tr>") == 15
    assert summary.read_text().startswith("earlier\n")
