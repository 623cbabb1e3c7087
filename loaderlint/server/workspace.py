"""The open files, each checked as if all of them were saved."""

import contextlib
import os
from dataclasses import replace
from functools import partial

from loaderlint.engine import fixing
from loaderlint.engine.errors import UsageError, collecting_failure
from loaderlint.engine.session import Options, Session
from loaderlint.engine.targets import is_forced_out
from loaderlint.project.index import entry_for
from loaderlint.server.buffer import Buffer
from loaderlint.server.review import Review
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError

_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})


class OpenFiles:
    """The editor's buffers, with the latest review of each."""

    def __init__(self, options: Options) -> None:
        self.folders: list[str] = []
        """The editor's open folders."""
        self.buffers: dict[str, Buffer] = {}
        """In the order in which they were last edited."""
        # An editor opens files one by one, and an excluded one should stay so.
        self._session = Session(
            replace(options, overrides={"force_exclude": True}, working_folders=self.folders)
        )
        self._unsaved: set[str] = set()
        self._reviews: dict[str, Review] = {}
        self._has_disk_changed = False

    def put(self, buffer: Buffer) -> None:
        self.buffers.pop(buffer.uri, None)
        self.buffers[buffer.uri] = buffer
        self._unsaved.add(buffer.uri)
        self._reviews.clear()

    def remove(self, uri: str) -> None:
        self.buffers.pop(uri, None)
        self._unsaved.discard(uri)
        self._reviews.clear()

    def note_disk_change(self) -> None:
        self._has_disk_changed = True
        self._reviews.clear()

    def review(self, uri: str) -> Review:
        if uri not in self._reviews:
            buffer = self.buffers[uri]
            failures: list[str] = []
            self._reviews[uri] = Review(buffer, failures=failures)
            try:
                with collecting_failure(buffer.path, failures):
                    self._session.trim()
                    self._reviews[uri] = self._review(buffer)
            except UsageError as error:
                failures.append(str(error))
        return self._reviews[uri]

    def _review(self, buffer: Buffer) -> Review:
        session, path = self._session, buffer.path
        # Cheap, and not every editor says when a settings file changes.
        session.reload_settings()
        if self._has_disk_changed:
            self._has_disk_changed = False
            session.reindex()
            self._unsaved = {uri for uri, each in self.buffers.items() if not each.is_saved()}
        if _LIBRARY_FOLDERS.intersection(path.split(os.sep)) or is_forced_out(session, path):
            return Review(buffer)
        check = partial(session.check_document, unsaved=self._unsaved_beside(path))
        try:
            result = check(buffer.document)
        except UnreadableError as error:
            return Review(buffer, failures=[f"Not checked: {error}"])
        unsafe = session.settings_for(path).unsafe_fixes
        fix_all = partial(fixing.fix_all, buffer.document, result, check, unsafe=unsafe)
        return Review(buffer, result.findings, result.errors, fix_all)

    def _unsaved_beside(self, path: str) -> list[Document]:
        root_of = self._session.root_of
        documents = []
        for uri in sorted(self._unsaved):
            other = self.buffers[uri]
            if other.path != path and root_of(other.path) == root_of(path):
                # A file that cannot be indexed says so in its own review, and spoils no other.
                with contextlib.suppress(Exception):
                    entry_for(other.document)
                    documents.append(other.document)
        return documents
