"""Plays an editor to a real `loaderlint server`, over its standard input and output."""

import asyncio
import re
import sys
from contextlib import asynccontextmanager
from itertools import count

from lsprotocol import types
from pygls.lsp.client import LanguageClient

_PATIENCE_SECONDS = 60
_WATCHING = types.ClientCapabilities(
    types.WorkspaceClientCapabilities(
        did_change_watched_files=types.DidChangeWatchedFilesClientCapabilities(True)
    )
)


class Editor:
    def __init__(self):
        self.client = LanguageClient("editor", "1")
        self.texts = {}
        self.registrations = []
        self._versions = count(1)
        self._published = asyncio.Queue()
        on = self.client.feature
        on(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda p: self._published.put_nowait(p))
        on(types.CLIENT_REGISTER_CAPABILITY)(lambda p: self.registrations.extend(p.registrations))

    async def open(self, uri, text, language="python"):
        return await self.diagnostics(uri, self.send_open(uri, text, language))

    def send_open(self, uri, text, language="python"):
        self.texts[uri] = text
        item = types.TextDocumentItem(uri, language, next(self._versions), text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return item.version

    async def change(self, uri, text):
        return await self.diagnostics(uri, self.send_change(uri, text))

    def send_change(self, uri, text):
        self.texts[uri] = text
        name = types.VersionedTextDocumentIdentifier(next(self._versions), uri)
        whole = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(name, [whole]))
        return name.version

    def save(self, uri):
        name = types.TextDocumentIdentifier(uri)
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(name))

    def close(self, uri):
        del self.texts[uri]
        name = types.TextDocumentIdentifier(uri)
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(name))

    def notice(self, uri):
        event = types.FileEvent(uri, types.FileChangeType.Changed)
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    async def diagnostics(self, uri, version=None, until=lambda found: True):
        """The next ones that are published for the file, and satisfy the conditions."""
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while True:
                sent = await self._published.get()
                found = list(sent.diagnostics)
                if sent.uri == uri and version in (None, sent.version) and until(found):
                    return found

    async def actions(self, uri, line, only=None):
        cursor = types.Range(types.Position(line, 0), types.Position(line, 0))
        name, context = types.TextDocumentIdentifier(uri), types.CodeActionContext([], only)
        request = types.CodeActionParams(name, cursor, context)
        return list(await self.client.text_document_code_action_async(request))

    async def hover(self, uri, line, character):
        name, position = types.TextDocumentIdentifier(uri), types.Position(line, character)
        answer = await self.client.text_document_hover_async(types.HoverParams(name, position))
        return answer and answer.contents.value

    def after(self, action):
        """The text that the action would leave, with columns counted in UTF-16."""
        [(uri, edits)] = action.edit.changes.items()
        data = self.texts[uri].encode("utf-16-le")
        ends = re.finditer(r"\r\n?|\n", self.texts[uri])
        starts = [0, *(len(self.texts[uri][: end.end()].encode("utf-16-le")) for end in ends)]
        for edit in reversed(edits):
            start, end = (
                starts[at.line] + 2 * at.character for at in (edit.range.start, edit.range.end)
            )
            data = data[:start] + edit.new_text.encode("utf-16-le") + data[end:]
        return data.decode("utf-16-le")


@asynccontextmanager
async def editing(folder, *args, capabilities=_WATCHING):
    editor = Editor()
    client = editor.client
    await client.start_io(sys.executable, "-m", "loaderlint", "server", *args)
    try:
        await client.initialize_async(
            types.InitializeParams(capabilities, root_uri=folder.as_uri())
        )
        client.initialized(types.InitializedParams())
        yield editor
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()
