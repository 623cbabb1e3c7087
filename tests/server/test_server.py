import importlib
import subprocess
import sys

import pytest
import pytest_asyncio
from lsprotocol import types

from support import fix, write
from support.editor import editing
from support.samples import CLEAN, DRAW, NOTE, WARNING, notebook

in_one_loop = pytest.mark.asyncio(loop_scope="module")

ENGINE = WARNING.replace(": DataLoader", "")
MAIN = """\
from torch.utils.data import DataLoader
from engine import train
train("😀", DataLoader(data, 8))
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_editor(tmp_path_factory):
    async with editing(tmp_path_factory.mktemp("open folder")) as editor:
        yield editor


@pytest.fixture
def editor(shared_editor):
    yield shared_editor
    for uri in list(shared_editor.texts):
        shared_editor.close(uri)


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "my runs é"
    (path / ".git").mkdir(parents=True)
    return path


@pytest.fixture
def uri(folder):
    return (folder / "engine.py").as_uri()


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]


@in_one_loop
async def test_diagnostics_follow_open_change_and_close(editor, uri):
    warning, note = await editor.open(uri, WARNING + NOTE)
    assert (warning.code, warning.source, str(warning.range)) == (
        "LL101",
        "loaderlint",
        "5:16-5:34",
    )
    assert warning.severity == types.DiagnosticSeverity.Warning
    assert note.severity == types.DiagnosticSeverity.Information
    [loop] = warning.related_information
    assert (loop.location.uri, str(loop.location.range)) == (uri, "4:4-4:28")
    assert await editor.change(uri, CLEAN) == []
    assert codes(await editor.change(uri, NOTE)) == ["LL002"]
    editor.close(uri)
    assert await editor.diagnostics(uri) == []


@in_one_loop
@pytest.mark.parametrize("head", ["", "# coding: latin-1", "\ufeff", "\f", "# \u2028\x85"])
async def test_columns_are_utf_16_and_lines_are_the_editors(editor, uri, head):
    [found] = await editor.open(uri, f"{head}\n" + WARNING.replace(DRAW, f"'😀é'; {DRAW}"))
    assert str(found.range) == "6:23-6:41"


@in_one_loop
async def test_an_editor_may_ask_for_utf_8_columns(folder, uri):
    general = types.GeneralClientCapabilities(position_encodings=["utf-8", "utf-16"])
    async with editing(folder, capabilities=types.ClientCapabilities(general=general)) as editor:
        [found] = await editor.open(uri, WARNING.replace(DRAW, f"'😀é'; {DRAW}"))
    assert (str(found.range), editor.registrations) == ("5:26-5:44", [])


@in_one_loop
async def test_other_files_count_saved_or_not(editor, folder, uri):
    main = folder / "main.py"
    main.write_text(MAIN, encoding="utf-8")
    [found] = await editor.open(uri, ENGINE)
    built = found.related_information[-1].location
    assert found.severity == types.DiagnosticSeverity.Error
    assert (built.uri, str(built.range)) == (main.as_uri(), "2:12-2:31")

    def has(severity):
        return editor.diagnostics(uri, until=lambda now: [d.severity for d in now] == [severity])

    shuffled = MAIN.replace("8", "8, shuffle=True")
    await editor.open(main.as_uri(), shuffled)
    assert await has(types.DiagnosticSeverity.Warning)
    editor.close(main.as_uri())
    assert await has(types.DiagnosticSeverity.Error)
    main.write_text(shuffled, encoding="utf-8")
    editor.save(uri)
    assert await has(types.DiagnosticSeverity.Warning)


@in_one_loop
@pytest.mark.parametrize(
    "text",
    [WARNING, WARNING.replace("\n", "\r\n"), "\ufeff" + WARNING.partition("\n        net")[0]],
    ids=["plain", "windows", "marked and unended"],
)
async def test_quick_fixes_do_what_the_command_line_does(editor, uri, text):
    text = text.replace("batch =", "d['😀'] =")
    await editor.open(uri, text)
    assert await editor.actions(uri, 0) == []
    unsafe, ignore = await editor.actions(uri, 5)
    assert unsafe.title.endswith("(LL101, unsafe)")
    assert (unsafe.kind, unsafe.is_preferred) == ("quickfix", False)
    assert editor.after(unsafe) == fix({"program.py": text.encode()})
    assert ignore.title == "Ignore LL101 here"
    assert editor.after(ignore) == text.replace("loader))", "loader))  # loaderlint: ignore[LL101]")
    assert await editor.change(uri, editor.after(ignore)) == []


@in_one_loop
async def test_actions_are_for_the_latest_text(editor, uri):
    await editor.open(uri, WARNING)
    editor.send_change(uri, f"\n{NOTE}")
    [safe] = await editor.actions(uri, 1, ["quickfix"])
    assert (safe.is_preferred, editor.after(safe)) == (True, "\nsize = 1\n")


@in_one_loop
async def test_fix_all_takes_unsafe_fixes_only_if_the_settings_do(editor, folder, uri):
    text = NOTE + WARNING + NOTE
    await editor.open(uri, text)
    [action] = await editor.actions(uri, 0, ["source.fixAll"])
    assert action.kind == "source.fixAll.loaderlint"
    assert editor.after(action) == f"size = 1\n{WARNING}size = 1\n"
    assert await editor.actions(uri, 0, ["source.organizeImports"]) == []
    write(folder, {"loaderlint.toml": "unsafe-fixes = true"})
    editor.notice((folder / "loaderlint.toml").as_uri())
    [action] = await editor.actions(uri, 0, ["source.fixAll.loaderlint"])
    assert editor.after(action) == fix(text)


@in_one_loop
async def test_hover_explains_a_finding_or_a_suppressed_rule(editor, uri):
    await editor.open(uri, f"{WARNING}        {DRAW}  # noqa: E501, LL101\n")
    assert (await editor.hover(uri, 5, 20)).startswith("# iterator-in-loop (LL101)")
    assert await editor.hover(uri, 7, 52) == await editor.hover(uri, 5, 20)
    assert [await editor.hover(uri, *at) for at in [(5, 9), (7, 45), (99, 0)]] == [None] * 3


@in_one_loop
async def test_settings_are_read_again_and_a_mistake_is_shown(editor, folder, uri):
    async def after_writing(text, until):
        write(folder, {"pyproject.toml": f"[tool.loaderlint]\n{text}"})
        editor.notice((folder / "pyproject.toml").as_uri())
        return await editor.diagnostics(uri, until=until)

    await editor.open(uri, WARNING)
    assert "**/pyproject.toml" in str(editor.registrations)
    [mistake] = await after_writing("ignor = []", lambda now: codes(now) == [None])
    assert "Did you mean `ignore`?" in mistake.message
    assert await editor.actions(uri, 5) == []
    assert await after_writing('ignore = ["LL101"]', lambda now: not now) == []
    # Unannounced, as by an editor that watches no files.
    (folder / "pyproject.toml").unlink()
    assert codes(await editor.change(uri, WARNING)) == ["LL101"]


@in_one_loop
async def test_a_baselined_finding_is_neither_shown_nor_fixed(editor, folder, uri):
    write(folder, {"engine.py": NOTE, "loaderlint.toml": 'baseline = "known.json"'})
    command = [sys.executable, "-m", "loaderlint", "check", "--write-baseline", "known.json"]
    subprocess.run(command, cwd=folder, check=True)
    assert codes(await editor.open(uri, WARNING + NOTE)) == ["LL101"]
    assert await editor.actions(uri, 7) == []


@in_one_loop
@pytest.mark.parametrize("name", ["old/a.py", ".venv/a.py", "env/site-packages/a.py"])
async def test_excluded_files_and_libraries_are_left_alone(editor, folder, name):
    write(folder, {"loaderlint.toml": 'exclude = ["old"]'})
    assert await editor.open((folder / name).as_uri(), WARNING) == []


@in_one_loop
async def test_a_new_buffer_is_checked_and_other_languages_are_not(editor, folder):
    assert codes(await editor.open("untitled:Untitled-1", WARNING)) == ["LL101"]
    for name, text in [("a.ipynb", notebook(NOTE)), ("a.md", NOTE)]:
        editor.send_open(other := (folder / name).as_uri(), text, "json")
        assert await editor.actions(other, 0) == []


@in_one_loop
async def test_half_typed_code_never_stops_it(editor, uri):
    text = f"{WARNING}s = f'''😀{{x}}\\\n'''  # loaderlint: ignore[LL101]\n"
    await editor.open(uri, "")
    typed = [text[:length] for length in range(60, len(text), 3)]
    for each in [*typed, WARNING + "\0", WARNING + "'\ud83d", WARNING + " " * 8 + "(" * 5000]:
        assert None not in codes(await editor.change(uri, each)), each
        await editor.actions(uri, each.count("\n"))
    assert codes(await editor.change(uri, WARNING)) == ["LL101"]


def test_it_ends_with_its_input():
    command = [sys.executable, "-m", "loaderlint", "server"]
    ended = subprocess.run(command, input=b"", capture_output=True, timeout=120)
    assert (ended.returncode, ended.stdout) == (0, b"")


def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    module = importlib.import_module("loaderlint.cli.server")
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    result = cli("server")
    assert (result.exit_code, "'.[server]'" in result.stderr) == (2, True)
