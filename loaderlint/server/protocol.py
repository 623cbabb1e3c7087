"""The messages that the server answers. Everything runs on one thread, as the analysis needs."""

import asyncio
import os
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from loaderlint import __version__
from loaderlint.engine.configuration import FILE_NAMES
from loaderlint.engine.session import Options
from loaderlint.server.buffer import Buffer
from loaderlint.server.review import FIX_ALL, NAME, QUICK_FIX
from loaderlint.server.workspace import OpenFiles

# Long enough for keystrokes that queued up during a check to be read before the next one.
_PAUSE_SECONDS = 0.005
# Other open files wait for a lull in the typing.
_LULL_SECONDS = 0.3
_WATCHED = ("*.py", "*.ipynb", "*baseline*", ".gitignore", *FILE_NAMES)


class Server(LanguageServer):
    """The language server."""

    def __init__(self, options: Options) -> None:
        # Whole texts: pygls misplaces an incremental change that follows a form feed.
        super().__init__(NAME, __version__, types.TextDocumentSyncKind.Full)
        self._files = OpenFiles(options)
        self._waiting: list[str] = []
        self._timer: asyncio.TimerHandle | None = None
        self._on(types.INITIALIZED, self._start)
        self._on(types.TEXT_DOCUMENT_DID_OPEN, self._open)
        self._on(types.TEXT_DOCUMENT_DID_CHANGE, self._change)
        self._on(types.TEXT_DOCUMENT_DID_CLOSE, self._close)
        self._on(types.TEXT_DOCUMENT_DID_SAVE, self._look_again)
        self._on(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._look_again)
        self._on(types.WORKSPACE_DID_CHANGE_CONFIGURATION, self._look_again)
        self._on(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS, self._look_again)
        self._on(types.TEXT_DOCUMENT_HOVER, self._hover)
        kinds = types.CodeActionOptions([QUICK_FIX, FIX_ALL])
        self._on(types.TEXT_DOCUMENT_CODE_ACTION, self._actions, kinds)

    def _on(self, method: str, handler: Callable[[Any], object], options: object = None) -> None:
        # pygls sets attributes on a handler, which a bound method does not allow.
        self.feature(method, options)(lambda parameters: handler(parameters))

    def _start(self, _: object) -> None:
        self._look_again(None)
        workspace = self.client_capabilities.workspace
        watching = workspace and workspace.did_change_watched_files
        if watching and watching.dynamic_registration:
            watchers = [types.FileSystemWatcher(f"**/{pattern}") for pattern in _WATCHED]
            registration = types.Registration(
                NAME,
                types.WORKSPACE_DID_CHANGE_WATCHED_FILES,
                types.DidChangeWatchedFilesRegistrationOptions(watchers),
            )
            self.client_register_capability(types.RegistrationParams([registration]))

    def _open(self, parameters: types.DidOpenTextDocumentParams) -> None:
        self._files.note_disk_change()
        self._change(parameters)

    def _change(
        self, parameters: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams
    ) -> None:
        uri = parameters.text_document.uri
        opened = self.workspace.get_text_document(uri)
        if path := self._path_of(uri, opened.language_id):
            units = self.workspace.position_codec.client_num_units
            self._files.put(Buffer(uri, path, opened.source, opened.version, units))
            self._check_all(is_typing=True)

    def _close(self, parameters: types.DidCloseTextDocumentParams) -> None:
        uri = parameters.text_document.uri
        self._files.remove(uri)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        self._check_all()

    def _look_again(self, _: object) -> None:
        uris = [*(f.uri for f in self.workspace.folders.values()), self.workspace.root_uri or ""]
        self._files.folders[:] = map(os.path.abspath, filter(None, map(to_fs_path, uris)))
        self._files.note_disk_change()
        self._check_all()

    def _actions(self, parameters: types.CodeActionParams) -> list[types.CodeAction]:
        uri = parameters.text_document.uri
        if uri not in self._files.buffers:
            return []
        review = self._files.review(uri)
        actions = review.actions(parameters.range, parameters.context.only)
        while review.fix_failures:
            failure = f"{NAME}: {review.fix_failures.pop(0)}"
            self.window_log_message(types.LogMessageParams(types.MessageType.Error, failure))
        return actions

    def _hover(self, parameters: types.HoverParams) -> types.Hover | None:
        uri = parameters.text_document.uri
        if uri not in self._files.buffers:
            return None
        return self._files.review(uri).hover(parameters.position)

    def _path_of(self, uri: str, language: str | None) -> str | None:
        """None for what is not a Python script. A notebook's text is JSON, or a plugin's view."""
        if uri.startswith("untitled:") and language == "python":
            folder = self._files.folders[0] if self._files.folders else os.devnull
            return os.path.join(folder, f"{quote(uri, safe='')}.py")
        path = to_fs_path(uri)
        if path and not path.endswith(".ipynb") and (language == "python" or path.endswith(".py")):
            return os.path.abspath(path)
        return None

    def _check_all(self, *, is_typing: bool = False) -> None:
        """Any file may change any other's findings. The last one edited goes first."""
        self._waiting = list(reversed(self._files.buffers))
        self._check_next_after(_PAUSE_SECONDS, then=_LULL_SECONDS if is_typing else _PAUSE_SECONDS)

    def _check_next_after(self, seconds: float, then: float = _PAUSE_SECONDS) -> None:
        if self._timer:
            self._timer.cancel()
        if self._waiting:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._check_next, then)

    def _check_next(self, pause: float) -> None:
        review = self._files.review(self._waiting.pop(0))
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(
                review.buffer.uri, review.diagnostics(), review.buffer.version
            )
        )
        self._check_next_after(pause)
