"""The shipped contract suite, run against every backend that can write."""

import pytest

from filemover.backends.base import Upload
from filemover.errors import NameTaken
from filemover.testing.contract import StoreContract
from filemover.testing.memory import MemorySite
from tests.servers import WRITABLE


class TestServers(StoreContract):
    @pytest.fixture(params=WRITABLE)
    def site(self, request, site_of):
        return site_of(request.param)


class TestMemoryBackend(StoreContract):
    @pytest.fixture
    def site(self):
        site = MemorySite()
        yield site
        site.clear()

    def test_a_write_in_place_replaces_only_if_it_may(self, site, store):
        site.put("a", b"old")
        with pytest.raises(NameTaken):
            store.stage(Upload("a", "token", in_place=True), iter([b"new"]))
        assert site.files() == {"a": b"old"}
        store.stage(Upload("a", "token", in_place=True, replace=True), iter([b"new"]))
        assert site.files() == {"a": b"new"}
