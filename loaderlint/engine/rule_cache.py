"""Keeps the catalogue in the cache, so that a run need not import every rule and plugin."""

import os
import sys
from collections.abc import Iterable, Sequence

from loaderlint import __version__
from loaderlint.engine.catalogue import Catalogue, RuleInfo
from loaderlint.engine.store import Store
from loaderlint.project.index import digest_of


def load_catalogue(store: Store | None = None) -> Catalogue:
    """The installed rules. They are imported only if some code has changed since the last run."""
    match store.read("rules") if store else None:
        case {"folders": list(folders), "fingerprint": str(fingerprint), "rules": list(rows)}:
            if fingerprint == _fingerprint(folders):
                rules = [
                    RuleInfo(code, name, tuple(gate), *rest) for code, name, gate, *rest in rows
                ]
                return Catalogue(rules, fingerprint)
    from loaderlint.engine.loading import defining_file, load_rules, origin_of

    loaded = load_rules().values()
    rules = [RuleInfo(r.code, r.name, r.gate, r.reads, origin_of(r)) for r in loaded]
    folders = _source_folders([__file__, *map(defining_file, loaded)])
    catalogue = Catalogue(rules, _fingerprint(folders))
    if store:
        store.write(
            "rules", {"folders": folders, "fingerprint": catalogue.fingerprint, "rules": rules}
        )
    return catalogue


def _source_folders(files: Iterable[str]) -> list[str]:
    """The top package of each file, or the file itself where it is in none."""
    tops = set()
    for path in files:
        while os.path.exists(os.path.join(os.path.dirname(path), "__init__.py")):
            path = os.path.dirname(path)
        tops.add(path)
    return sorted(tops)


def _fingerprint(sources: Sequence[str]) -> str:
    files = [
        os.path.join(folder, name)
        for source in sources
        for folder, _, names in os.walk(source)
        for name in names
        if name.endswith(".py")
    ]
    files += [source for source in sources if source.endswith(".py")]
    return digest_of(
        repr([__version__, sys.version, _installed(), [_stamp(f) for f in sorted(files)]]).encode()
    )


def _installed() -> list[object]:
    """Any distribution may be a plugin, or the parser."""
    found: list[object] = []
    for folder in sys.path:
        try:
            names = sorted(n for n in os.listdir(folder or ".") if n.endswith("-info"))
        except OSError:
            continue
        found += (_stamp(os.path.join(folder, name, "entry_points.txt")) for name in names)
    return found


def _stamp(path: str) -> tuple[object, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return (path,)
    return path, status.st_mtime_ns, status.st_ctime_ns, status.st_size
