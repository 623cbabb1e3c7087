"""What the tests share: checking, fixing and running small programs."""

import linecache
import sys
import tempfile
import types
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from textwrap import dedent

from loaderlint.engine.session import Options, Session
from loaderlint.engine.settings import Selection
from loaderlint.source.document import Document

REPOSITORY = Path(__file__).resolve().parents[2]
_module_numbers = count()


def write(folder, files):
    """Write `{relative path: text or bytes}`. Text is dedented."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        path.write_bytes(dedent(content).lstrip("\n").encode() if is_text else content)


@contextmanager
def project(files, select="ALL"):
    """A session on a temporary project, and its folder. One program becomes `program.py`."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / ".git").mkdir()
        write(folder, files if isinstance(files, dict) else {"program.py": files})
        selection = Selection("the test", tuple(select.split(",")))
        session = Session(Options(use_cache=False, selection=selection))
        try:
            yield session, Path(folder)
        finally:
            session.close()


def sources(folder):
    return sorted(str(path) for path in folder.rglob("*") if path.suffix in (".py", ".ipynb"))


def check(files, select="ALL"):
    """The findings in a program, or in `{name: content}`."""
    with project(files, select) as (session, folder):
        results = [session.check_path(path)[0] for path in sources(folder)]
    assert [error for result in results for error in result.errors] == []
    return [finding for result in results for finding in result.findings]


def fixed_with_measured(session, document):
    """A document after every fix, also those that only `validate --apply` writes."""
    fixed = session.fix_all(document, unsafe=True)
    while pending := [finding for finding in fixed.remaining.findings if finding.fix]:
        more = session.fix_only(fixed.document, pending)
        fixed = more._replace(applied=fixed.applied + more.applied)
        if more.remaining.errors or not more.applied:
            break
    return fixed


def fix(files, select="ALL", *, unsafe=True, measured=False, name="program.py"):
    """One file's text after its fixes. At least one must apply."""
    with project(files, select) as (session, folder):
        document = Document.read(str(folder / name))
        if measured:
            fixed = fixed_with_measured(session, document)
        else:
            fixed = session.fix_all(document, unsafe=unsafe)
    assert fixed.remaining.errors == []
    assert fixed.applied, "nothing was fixed"
    return fixed.document.data.decode()


def run(source, **predefined):
    """Run a program in this process, as an imported module, and return that module."""
    source = dedent(source)
    module = types.ModuleType(f"program_{next(_module_numbers)}")
    filename = f"<{module.__name__}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    vars(module).update(predefined)
    sys.modules[module.__name__] = module
    exec(compile(source, filename, "exec"), vars(module))
    return module
