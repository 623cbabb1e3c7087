"""Code that may rewrite or delete a file after a dataset has been built on it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.calls.chains import CallChains
from loaderlint.analysis.files import naming
from loaderlint.analysis.files.data_files import UNKNOWN_PART, DataFiles
from loaderlint.analysis.inference import library
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind
from loaderlint.source.module import Module

_IMAGES = ("PIL.", "cv2.", "imageio.", "skimage.", "tifffile.", "matplotlib.", "torchvision.io.")
_ARRAYS = ("numpy.load", "numpy.fromfile", "numpy.memmap")
_SOUNDS = ("torchaudio.", "librosa.", "soundfile.", "scipy.io.wavfile.")
_TEXTS = (
    "pandas.",
    "numpy.loadtxt",
    "numpy.genfromtxt",
    "json.",
    "yaml.",
    ".read",
    "open",
    "csv.",
    "toml",
    "xml.",
    "lxml.",
    "pycocotools.",
)
_ANY = ("",)


class _Writer(NamedTuple):
    positions: tuple[int, ...]
    """The arguments that are paths. The object itself, for a method without any."""
    readers: tuple[str, ...] = _ANY
    """How the names of the functions start that can read what it writes."""


_FUNCTIONS = {
    **dict.fromkeys(
        ("numpy.save", "numpy.savez", "numpy.savez_compressed"), _Writer((0,), _ARRAYS)
    ),
    **dict.fromkeys(("os.remove", "os.unlink", "os.truncate", "shutil.rmtree"), _Writer((0,))),
    **dict.fromkeys(("os.rename", "os.replace", "shutil.move"), _Writer((0, 1))),
    **dict.fromkeys(("shutil.copy", "shutil.copy2", "shutil.copyfile"), _Writer((1,))),
    **dict.fromkeys(("torchaudio.save", "soundfile.write"), _Writer((0,), _SOUNDS)),
    "numpy.savetxt": _Writer((0,), _TEXTS),
    "torch.save": _Writer((1,), ("torch.load",)),
    "joblib.dump": _Writer((1,), ("joblib.",)),
    "scipy.io.savemat": _Writer((0,), ("scipy.io.",)),
    "scipy.io.wavfile.write": _Writer((0,), _SOUNDS),
    "nibabel.save": _Writer((1,), ("nibabel.",)),
    "safetensors.torch.save_file": _Writer((1,), ("safetensors.",)),
    "torchvision.utils.save_image": _Writer((1,), _IMAGES),
}
_METHODS = {
    **dict.fromkeys(("imwrite", "imsave", "save"), _Writer((0,), _IMAGES)),
    **dict.fromkeys(("unlink", "write_text", "write_bytes"), _Writer(())),
    **{
        f"to_{kind}": _Writer((0,), (*_TEXTS, "pickle."))
        for kind in ("csv", "json", "parquet", "feather", "pickle", "hdf", "excel")
    },
    "tofile": _Writer((0,), _ARRAYS),
    "save_pretrained": _Writer((0,), ("transformers.",)),
}
# The position and keyword of the mode, and the mode if none is given.
_OPENERS = {
    **dict.fromkeys(("open", "io.open", "gzip.open", "codecs.open"), (1, "mode", "r")),
    **dict.fromkeys(("h5py.File", "zipfile.ZipFile"), (1, "mode", "r")),
    "numpy.load": (1, "mmap_mode", "r"),
    "numpy.memmap": (2, "mode", "r+"),
    "numpy.lib.format.open_memmap": (1, "mode", "r+"),
}
_OPENED_BY = {"h5py.File": ("h5py",), "zipfile.ZipFile": ("zipfile", "numpy.load")}
_TEMPORARY = ("TemporaryDirectory", "NamedTemporaryFile")
_COMMANDS = (
    "os.system",
    *(f"subprocess.{name}" for name in ("run", "call", "check_call", "Popen")),
)
_WORDS = sorted(
    {
        name.rpartition(".")[2]
        for name in (*_FUNCTIONS, *_METHODS, *_OPENERS, *_TEMPORARY, *_COMMANDS)
    }
    | {"chdir", "rename"}
)
_OUTPUTS = re.compile(
    r"(?:log|ckpt|checkpoint|model|net|weight|result|metric|pred\w*|plot|fig\w*|best|snapshot"
    r"|submission|report|config|exp|experiment|vis\w*|state|stat|score|loss|history)(?:e?s)?"
)
_EXISTS = library.names("exists isfile is_file isdir is_dir")


class FileWrites:
    def __init__(self, values: Inference, chains: CallChains, files: DataFiles) -> None:
        self._values = values
        self._calls = values.calls
        self._chains = chains
        self._files = files

    def after(
        self, start: cst.CSTNode, reader: str, path: cst.CSTNode, frame: Frame | None
    ) -> cst.Call | None:
        """A call that may change what `reader` finds at the path, once `start` has run."""
        read = self._spellings(path, frame)
        owner = start if type(start) is cst.ClassDef else syntax.enclosing_class(start)
        for module in self._chains.programs_with(owner or start):
            for call in _calls_in(module):
                is_temporary = syntax.last_name(call) in _TEMPORARY
                if self._may_change(call, reader, read) and not _is_preparation(call):
                    # What is temporary goes at the end of its `with`, or at any time.
                    block = syntax.statement_of(call) if is_temporary else call
                    if is_temporary and type(block) is not cst.With:
                        block = syntax.parent(block) or block
                    if type(block) is cst.Module or self._chains.may_follow(block, start):
                        return call
        return None

    def _may_change(self, call: cst.Call, reader: str, read: list[str]) -> bool:
        name = self._values.library_name(call)
        if name == "os.chdir":
            return not all(map(os.path.isabs, read))
        if name.startswith("tempfile.") and syntax.last_name(call) in _TEMPORARY:
            return any(each.startswith(UNKNOWN_PART) for each in read)
        if name in _COMMANDS:
            names = (os.path.basename(each) for each in read if UNKNOWN_PART not in each)
            return any(each in syntax.text(call) for each in names)
        writer = self._writer(call, name)
        if writer is None:
            return False
        paths = [syntax.argument(call, "", position) for position in writer.positions]
        for path in paths or [syntax.receiver(call)]:
            # A path that is given by keyword is not told from the other arguments.
            written = self._spellings(path, None) if path else [UNKNOWN_PART]
            if name == "shutil.rmtree":
                written = [f"{each}/{UNKNOWN_PART}" for each in written]
            elif name.startswith("numpy.save"):
                written += [f"{each}{suffix}" for each in written for suffix in (".npy", ".npz")]
            pairs = [(one, other) for one in read for other in written if _overlap(one, other)]
            if any(_is_spelled_alike(*pair) for pair in pairs):
                return True
            if pairs and reader.startswith(writer.readers) and not _is_output(call, path, read):
                return True
        return False

    def _writer(self, call: cst.Call, name: str) -> _Writer | None:
        values, short, on = self._values, syntax.last_name(call), syntax.receiver(call)
        if name in _OPENERS or (on and not name and short == "open"):
            position, keyword, default = _OPENERS.get(name, (0, "mode", "r"))
            mode = syntax.argument(call, keyword, position)
            modes = [each.literal for each in values.of(mode)] if mode else [default]
            if not any(isinstance(each, str) and {*each} & {*"wax+"} for each in modes):
                return None
            readers = _ARRAYS if name.startswith("numpy") else _OPENED_BY.get(name, _ANY)
            is_text = readers is _ANY and not any("b" in str(each) for each in modes)
            return _Writer((0,) if name else (), _TEXTS if is_text else readers)
        if short == "rename" and on and not name:
            return _Writer(()) if values.of(on).may_be(Kind.PATH) else None
        if name in _FUNCTIONS or short not in _METHODS:
            return _FUNCTIONS.get(name)
        return None if self._calls.callees(call) else _METHODS[short]

    def _spellings(self, path: cst.CSTNode, frame: Frame | None) -> list[str]:
        return [each.spelled for each in self._files.named_by(path, frame, path)]


def _calls_in(module: Module) -> Iterator[cst.Call]:
    for word in _WORDS:
        for tree in map(module.parse, module.parts_with(word)):
            for node in (*tree.names.get(word, ()), *tree.attributes.get(word, ())):
                if type(call := syntax.parent(node)) is cst.Call and call.func is node:
                    yield call


def _overlap(one: str, other: str) -> bool:
    """Whether two paths, with parts that are not known, may name one file."""
    names = [re.split(r"[/\\]", each)[-1].split(UNKNOWN_PART) for each in (one, other)]
    if len(names[0]) == len(names[1]) == 1 and names[0] != names[1]:
        return False
    if UNKNOWN_PART not in one + other:
        return os.path.isabs(one) or os.path.isabs(other) or _same(one, other)
    ends = sorted((each[-1] for each in names), key=len)
    starts = sorted(
        (e.removeprefix("./").partition(UNKNOWN_PART)[0] for e in (one, other)), key=len
    )
    is_rooted = any(map(os.path.isabs, starts))
    return ends[1].endswith(ends[0]) and (is_rooted or starts[1].startswith(starts[0]))


def _same(one: str, other: str) -> bool:
    return os.path.normpath(one) == os.path.normpath(other)


def _is_spelled_alike(one: str, other: str) -> bool:
    """Whether both show the whole name of the file."""
    return all(UNKNOWN_PART not in os.path.basename(each) for each in (one, other))


def _is_output(call: cst.Call, path: cst.CSTNode | None, read: list[str]) -> bool:
    """Whether its words say that it writes a log or a checkpoint, and the read's do not."""
    words = naming.words(*(naming.origins(path) if path else ()))
    # What is saved may also show a checkpoint.
    saved = [origin for arg in call.args for origin in naming.origins(arg.value, 1)]
    words |= {"state"} & naming.words(*saved)
    words |= naming.words_in("model net checkpoint ckpt") & set(map(syntax.dotted, saved))
    words -= naming.words_in(*read)
    return naming.mention(words, _OUTPUTS)


def _is_preparation(call: cst.Call) -> bool:
    """Whether it runs only where the file is missing, or in Lightning's hook for that."""
    function = syntax.enclosing_function(call)
    if function and syntax.function_name(function) == "prepare_data":
        return True
    for test, holds in (*syntax.conditions(call), *syntax.early_exits(call)):
        if type(test) is cst.UnaryOperation:
            test, holds = test.expression, not holds
        if syntax.last_name(test) in _EXISTS and not holds:
            return True
    return False
