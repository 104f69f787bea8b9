"""Runs filemover's contract tests against the `notes` backend."""

import pytest
from example_plugin import NotesConnection

from filemover.testing.contract import SourceContract
from filemover.testing.site import SourceSite, make_connection


class NotesSite(SourceSite):
    def __init__(self):
        self._connection = make_connection(NotesConnection, notes={})

    def connection(self):
        return self._connection

    def put(self, path, content):
        self._connection.notes[path] = content.decode()


class TestNotes(SourceContract):
    @pytest.fixture
    def site(self):
        return NotesSite()
