"""The behaviour that the engine relies on in every backend, as pytest tests.

Subclass `SourceContract` or `StoreContract` under a name that starts with `Test`, and give the
subclass a fixture `site` that returns an empty `SourceSite` or `StoreSite`.
"""

import hashlib
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, suppress
from itertools import count
from pathlib import Path
from typing import Protocol

import pytest

from filemover.backends.base import Original, Source, StartOver, Store, Upload
from filemover.errors import MoverError, NameTaken, NotFound, SourceChanged, TryLater, Unreachable
from filemover.model import CHUNK_SIZE, Chunks, Entry, Subfolder
from filemover.system.streams import sliced
from filemover.testing.site import SourceSite, StoreSite

# This is large enough for a store that uploads in parts to need several.
BIG = random.Random(1).randbytes(20 * CHUNK_SIZE + 17)
AWKWARD_NAMES = ["a b.txt", "it's", 'q"uote', "$(x)", "100%", "{x}", "-rf", "é ü 中", "n" * 255]


class UploadTo(Protocol):
    def __call__(self, path: str, *, replace: bool = False) -> Upload: ...


def _chunks(content: bytes) -> Chunks:
    return sliced([content], CHUNK_SIZE)


def _read(client: Source, entry: Entry) -> bytes:
    return b"".join(client.read(entry))


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _proves(store: Store, upload: Upload, content: bytes) -> bool:
    """Return True if the engine would take the staged copy for this content."""
    if upload.proof:
        return upload.proof.md5 in (None, _md5(content))
    staged = store.staged(upload)
    return staged is not None and (staged.md5 or _md5(_read(store, staged))) == _md5(content)


def _summary(content: bytes) -> bytes | str:
    """Return short content as it is, and a digest of the rest, to keep a failure readable."""
    if len(content) <= 300:
        return content
    return f"{len(content)} bytes with the SHA-256 {hashlib.sha256(content).hexdigest()}"


def _walk(client: Source, folder: str, recursive: bool = True) -> list[Entry]:
    found = list(client.list(folder, recursive))
    entries = [each for each in found if isinstance(each, Entry)]
    for each in found:
        if recursive and isinstance(each, Subfolder):
            entries += _walk(client, each.path)
    return entries


def _journalled(client: Source, path: str) -> Entry:
    """Return the entry of an existing file, with only the fields that the journal keeps."""
    entry = client.stat(path)
    assert entry, f"stat must find the existing file {path}"
    return Entry(entry.key, entry.path, entry.size, entry.mtime, entry.stamp)


def _after_a_crash(upload: Upload) -> Upload:
    known = Upload(upload.path, upload.token, upload.scratch, upload.remember, upload.handle)
    known.staging = upload.staging
    return known


def _other_store(site: StoreSite) -> AbstractContextManager[Store]:
    client = site.connection().connect()
    assert isinstance(client, Store)
    return closing(client)


def _assert_holds(site: StoreSite, expected: dict[str, bytes], promise: str) -> None:
    """Assert that the site has exactly these files, and no unfinished upload."""
    found = {path: _summary(content) for path, content in site.files().items()}
    assert found == {path: _summary(content) for path, content in expected.items()}, promise
    assert not site.leftovers(), "no unfinished upload may be left on the server"


class SourceContract:
    """The tests of a backend that can list and read. All their files are ASCII text."""

    @pytest.fixture
    def client(self, site: SourceSite) -> Iterator[Source]:
        with closing(site.connection().connect()) as client:
            yield client

    def test_the_traits_say_whether_the_client_is_a_store(
        self, site: SourceSite, client: Source
    ) -> None:
        traits = site.connection().traits
        delivers = traits.writable or traits.sends
        assert isinstance(client, Store) == delivers, "only a Store has traits.writable or sends"

    def test_a_listing_goes_into_subfolders_only_when_asked(
        self, site: SourceSite, client: Source
    ) -> None:
        for path in ("a", ".hidden", "sub/b", "sub/deep/c"):
            site.put(path, b"x")
        paths = [site.path(path) for path in (".hidden", "a", "sub/b", "sub/deep/c")]
        top = sorted(entry.path for entry in _walk(client, site.root, recursive=False))
        assert top == paths[:2], "list must give the folder's own files, hidden ones too"
        everything = sorted(entry.path for entry in _walk(client, site.root))
        assert everything == paths, "a recursive list must lead to each file exactly once"

    def test_stat_agrees_with_the_listing(self, site: SourceSite, client: Source) -> None:
        site.put("a", b"12345")
        listed = [(each.key, each.stamp) for each in _walk(client, site.root)]
        found = _journalled(client, site.path("a"))
        assert listed == [(found.key, found.stamp)], "list and stat must give one key and stamp"
        assert (found.path, found.size) == (site.path("a"), 5), "stat must give path and size"
        for missing in ("b", "no/such/folder"):
            assert client.stat(site.path(missing)) is None, "stat must give None for no file"

    def test_a_changed_file_is_not_read_as_its_old_version(
        self, site: SourceSite, client: Source
    ) -> None:
        site.put("a", b"first")
        entry = _journalled(client, site.path("a"))
        site.put("a", b"the second")
        with pytest.raises(SourceChanged):
            _read(client, entry)

    def test_a_read_can_start_in_the_middle(self, site: SourceSite, client: Source) -> None:
        site.put("a", b"12345")
        entry = _journalled(client, site.path("a"))
        assert _read(client, entry) == b"12345", "read must give the whole content"
        with suppress(StartOver):
            assert b"".join(client.read_from(entry, 2)) == b"345", "read_from must skip `start`"

    def test_a_read_closed_early_never_confuses_the_next(
        self, site: SourceSite, client: Source
    ) -> None:
        text = BIG[: len(BIG) // 2].hex().encode()
        site.put("big", text)
        site.put("small", b"small")
        big, small = (_journalled(client, site.path(name)) for name in ("big", "small"))
        with closing(client.read(big)) as chunks:
            first = next(chunks)
        assert _summary(first) == _summary(text[: len(first)]), "read must begin at the start"
        with suppress(Unreachable):
            after = _summary(_read(client, small))
            assert after == b"small", "the next read must work, or raise Unreachable"


class StoreContract(SourceContract):
    """The tests of a backend that can also write and delete."""

    @pytest.fixture
    def store(self, client: Source) -> Store:
        assert isinstance(client, Store), "a backend that only reads takes SourceContract"
        return client

    @pytest.fixture
    def upload_to(self, site: StoreSite, tmp_path: Path) -> UploadTo:
        numbers = count()

        def scratch() -> Path:
            return tmp_path / f"scratch{next(numbers)}"

        def upload_to(path: str, *, replace: bool = False) -> Upload:
            return Upload(site.path(path), f"t{next(numbers)}", scratch, replace=replace)

        return upload_to

    @pytest.mark.parametrize("content", [b"", b"x", BIG], ids=["empty", "tiny", "big"])
    def test_what_is_published_is_whole_and_reads_back(
        self, site: StoreSite, store: Store, upload_to: UploadTo, content: bytes
    ) -> None:
        upload = upload_to("new/folder/a.bin")
        store.stage(upload, _chunks(content))
        assert "new/folder/a.bin" not in list(site.files()), "stage must not use the final name"
        staged = store.staged(upload)
        assert staged and staged.size == len(content), "staged must give the copy and its size"
        assert _proves(store, upload, content), "the proof, md5 or read must fit the content"
        if not upload.proof:
            assert store.ask_md5(staged) in (None, _md5(content)), "ask_md5 must give the MD5"
        store.sync([upload])
        store.publish(upload)
        store.sync_folders([site.path("new/folder")])
        _assert_holds(site, {"new/folder/a.bin": content}, "publish must leave just the file")
        assert store.staged(_after_a_crash(upload)) is None, "publish must use up the staged copy"
        read_back = _summary(_read(store, _journalled(store, upload.path)))
        assert read_back == _summary(content), "read must give what was published"

    def test_a_copy_by_the_server_is_staged_and_proved_as_an_upload_is(
        self, site: StoreSite, store: Store, upload_to: UploadTo
    ) -> None:
        # This is just enough for two parts.
        content, name = BIG[: 8 * CHUNK_SIZE + 17], "a b+é%.bin"
        site.put(name, content)
        entry, upload = _journalled(store, site.path(name)), upload_to("new/folder/a.bin")
        original = Original(entry, len(content), _md5(content), lambda: _chunks(content))
        if not store.stage_copy(upload, original):
            _assert_holds(site, {name: content}, "a store that does not copy must make nothing")
            return
        assert _proves(store, upload, content), "the proof, md5 or read must fit the content"
        assert "new/folder/a.bin" not in list(site.files()), "the copy must be hidden"
        store.publish(_after_a_crash(upload))

        other, upload = content[:-1] + b"?", upload_to("b")
        mistaken = Original(entry, len(other), _md5(other), lambda: _chunks(other))
        with suppress(MoverError):
            is_proved = store.stage_copy(upload, mistaken) and _proves(store, upload, other)
            assert not is_proved, "a copy of other content than was read must not be proved"
        store.discard(upload)
        expected = {name: content, "new/folder/a.bin": content}
        _assert_holds(site, expected, "the original and the published copy must stay")

    def test_staging_and_times_work_if_the_traits_say_so(
        self, site: StoreSite, store: Store, upload_to: UploadTo
    ) -> None:
        traits, upload = site.connection().traits, upload_to("new/folder/a.bin")
        upload.staging = site.path("work/here/a.tmp") if traits.renames else ""
        upload.mtime = 1_500_000_000.0 if traits.sets_mtime else None
        store.stage(upload, _chunks(b"x"))
        if upload.staging:
            _assert_holds(site, {"work/here/a.tmp": b"x"}, "stage must write to upload.staging")
            assert store.staged(_after_a_crash(upload)), "staged must look at upload.staging"
        store.publish(upload)
        _assert_holds(site, {"new/folder/a.bin": b"x"}, "publish must make the final folder")
        if upload.has_mtime:
            mtime = _journalled(store, upload.path).mtime
            assert mtime == upload.mtime, "has_mtime must mean that the file has that time"

    @pytest.mark.parametrize("others", [0, 40])
    def test_no_name_that_is_taken_is_called_free(
        self, site: StoreSite, store: Store, others: int
    ) -> None:
        wanted = [site.path(f"n{number:02}") for number in range(12)]
        taken = ["n00", "n05", "n11"]
        for name in (*taken, *(f"n03-{number}" for number in range(others))):
            site.put(name, b"x")
        free = set(wanted) - set(map(site.path, taken))
        assert store.free_names(wanted) <= free, "free_names must give no name that is in use"

    def test_awkward_names_stay_as_they_are(
        self, site: StoreSite, store: Store, upload_to: UploadTo
    ) -> None:
        allowed = filter(set(site.refused_characters).isdisjoint, AWKWARD_NAMES)
        files = {name: name.encode() for name in allowed}
        for name, content in files.items():
            upload = upload_to(name)
            store.stage(upload, _chunks(content))
            store.publish(upload)
        _assert_holds(site, files, "publish must not change a name")
        read = {entry.path: _read(store, entry) for entry in _walk(store, site.root)}
        assert read == {site.path(name): files[name] for name in files}, "list must keep names"

    @pytest.mark.parametrize("content", [b"ours", BIG], ids=["small", "big"])
    def test_a_name_taken_meanwhile_is_not_overwritten(
        self, site: StoreSite, store: Store, upload_to: UploadTo, content: bytes
    ) -> None:
        upload = upload_to("a")
        store.stage(upload, _chunks(content))
        site.put("a", b"theirs")
        with pytest.raises(NameTaken):
            store.publish(upload)
        store.discard(upload)
        _assert_holds(site, {"a": b"theirs"}, "the other file must stay, and the copy must go")

    def test_replacing_keeps_the_old_file_until_the_new_one_is_published(
        self, site: StoreSite, store: Store, upload_to: UploadTo
    ) -> None:
        site.put("a", b"old")
        upload = upload_to("a", replace=True)
        store.stage(upload, _chunks(b"newer"))
        assert site.files().get("a") == b"old", "stage must not touch the file to be replaced"
        store.publish(upload)
        _assert_holds(site, {"a": b"newer"}, "publish must replace the old file")
        assert len(_walk(store, site.root)) == 1, "the replaced file must not be listed"

    def test_a_staged_copy_outlives_its_client(
        self, site: StoreSite, store: Store, upload_to: UploadTo
    ) -> None:
        kept, dropped = upload_to("kept"), upload_to("dropped")
        with _other_store(site) as first:
            for upload in (kept, dropped):
                first.stage(upload, _chunks(BIG))
        staged = store.staged(_after_a_crash(kept))
        assert staged and staged.size == len(BIG), "path, token and handle must find the copy"
        store.publish(_after_a_crash(kept))
        store.discard(_after_a_crash(dropped))
        _assert_holds(site, {"kept": BIG}, "any client must be able to publish or discard a copy")

    def test_an_upload_cut_short_is_found_by_what_was_remembered(
        self, site: StoreSite, store: Store, upload_to: UploadTo
    ) -> None:
        def failing() -> Chunks:
            yield from _chunks(BIG)
            raise TryLater("the source broke")

        upload = upload_to("a")
        remembered = [_after_a_crash(upload)]
        upload.remember = lambda upload: remembered.append(_after_a_crash(upload))
        with _other_store(site) as first, pytest.raises(TryLater, match="source"):
            first.stage(upload, failing())
        store.discard(remembered[-1])
        store.discard(remembered[-1])
        _assert_holds(site, {}, "discard must remove a partial copy, given the remembered handle")

    def test_discarding_never_touches_the_final_name(
        self, site: StoreSite, store: Store, upload_to: UploadTo
    ) -> None:
        upload = upload_to("a")
        store.stage(upload, _chunks(b"x"))
        store.publish(upload)
        store.discard(_after_a_crash(upload))
        store.discard(upload_to("a"))
        store.discard(upload_to("never/made"))
        _assert_holds(site, {"a": b"x"}, "discard must leave a published file alone")

    def test_a_changed_file_is_not_removed_as_its_old_version(
        self, site: StoreSite, store: Store
    ) -> None:
        site.put("a", b"first")
        entry = _journalled(store, site.path("a"))
        site.put("a", b"the second")
        with pytest.raises(SourceChanged):
            store.delete(entry)
        with pytest.raises(SourceChanged):
            store.remove_source(entry, "token")
        _assert_holds(site, {"a": b"the second"}, "a changed file must stay, under its own name")

    def test_removal_takes_just_that_file_and_says_when_it_is_gone(
        self, site: StoreSite, store: Store
    ) -> None:
        for name in "abc":
            site.put(name, b"x")
        first, second = (_journalled(store, site.path(name)) for name in "ab")
        store.delete(first)
        store.remove_source(second, "token")
        _assert_holds(site, {"c": b"x"}, "delete and remove_source must each remove one file")
        with pytest.raises(NotFound):
            store.remove_source(second, "token")
        with pytest.raises((NotFound, SourceChanged)):
            _read(store, first)

    def test_only_an_empty_folder_is_deleted(self, site: StoreSite, store: Store) -> None:
        site.put("full/a", b"x")
        site.put("empty/b", b"x")
        site.take("empty/b")
        store.delete_folder(site.path("full"))
        store.delete_folder(site.path("empty"))
        _assert_holds(site, {"full/a": b"x"}, "delete_folder must leave a folder that has files")
        listing = list(store.list(site.root, False))
        assert Subfolder(site.path("empty")) not in listing, "an empty folder must be deleted"
