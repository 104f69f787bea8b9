"""What the engine relies on, asked of every backend in the same words."""

import hashlib
import random
from contextlib import closing, suppress
from itertools import count

import pytest

from filemover.backends.base import Upload
from filemover.errors import NameTaken, NotFound, SourceChanged, TryLater, Unreachable
from filemover.model import CHUNK_SIZE, Entry, Subfolder
from tests.servers import WRITABLE

BIG = random.Random(1).randbytes(20 * CHUNK_SIZE + 17)
AWKWARD_NAMES = ["a b.txt", "it's", 'q"uote', "$(x)", "100%", "{x}", "-rf", "é ü 中", "n" * 255]


@pytest.fixture(params=WRITABLE)
def site(request, site_of):
    return site_of(request.param)


@pytest.fixture
def store(site):
    with closing(site.connection().connect()) as client:
        yield client


@pytest.fixture
def upload_to(site, tmp_path):
    numbers = count()

    def upload_to(path, **options):
        return Upload(
            site.path(path),
            f"t{next(numbers)}",
            scratch=lambda: tmp_path / f"scratch{next(numbers)}",
            remember=lambda upload: None,
            **options,
        )

    return upload_to


def pieces(content):
    return (content[start : start + CHUNK_SIZE] for start in range(0, len(content), CHUNK_SIZE))


def walk(store, folder, recursive=True):
    found = list(store.list(folder, recursive))
    entries = [each for each in found if isinstance(each, Entry)]
    for each in found:
        if recursive and isinstance(each, Subfolder):
            entries += walk(store, each.path)
    return entries


def as_journalled(entry):
    return Entry(entry.key, entry.path, entry.size, entry.mtime, entry.stamp)


def after_a_crash(upload):
    return Upload(upload.path, upload.token, upload.scratch, upload.remember, upload.handle)


def test_a_listing_goes_into_subfolders_only_when_asked(site, store):
    for path in ("a", ".hidden", "sub/b", "sub/deep/c"):
        site.put(path, b"x")
    paths = [site.path(path) for path in (".hidden", "a", "sub/b", "sub/deep/c")]
    assert sorted(entry.path for entry in walk(store, site.root, recursive=False)) == paths[:2]
    assert sorted(entry.path for entry in walk(store, site.root)) == paths


def test_stat_agrees_with_the_listing(site, store):
    site.put("a", b"12345")
    (listed,) = walk(store, site.root)
    found = store.stat(site.path("a"))
    assert (found.key, found.path, found.size, found.stamp) == (
        listed.key,
        site.path("a"),
        5,
        listed.stamp,
    )
    assert store.stat(site.path("b")) is None
    assert store.stat(site.path("no/such/folder")) is None


@pytest.mark.parametrize("content", [b"", b"x", BIG], ids=["empty", "tiny", "big"])
def test_what_is_published_is_whole_and_reads_back(site, store, upload_to, content):
    upload = upload_to("new/folder/a.bin")
    store.stage(upload, pieces(content))
    assert "new/folder/a.bin" not in site.files()
    staged = store.staged(upload)
    assert staged.size == len(content)
    expected = hashlib.md5(content).hexdigest()
    if upload.proof:
        assert upload.proof.md5 in (None, expected)
    else:
        assert (staged.md5 or hashlib.md5(b"".join(store.read(staged))).hexdigest()) == expected
    store.sync([upload])
    store.publish(upload)
    store.sync_folders([site.path("new/folder")])
    assert site.files() == {"new/folder/a.bin": content}
    assert site.leftovers() == []
    assert store.staged(after_a_crash(upload)) is None
    assert b"".join(store.read(as_journalled(store.stat(upload.path)))) == content


@pytest.mark.parametrize("others", [0, 40])
def test_no_name_that_is_taken_is_called_free(site, store, others):
    wanted = [site.path(f"n{number:02}") for number in range(12)]
    taken = ["n00", "n05", "n11"]
    for name in (*taken, *(f"n03-{number}" for number in range(others))):
        site.put(name, b"x")
    assert store.free_names(wanted) <= set(wanted) - set(map(site.path, taken))


def test_awkward_names_stay_as_they_are(site, store, upload_to):
    for name in AWKWARD_NAMES:
        upload = upload_to(name)
        store.stage(upload, pieces(name.encode()))
        store.publish(upload)
    assert site.files() == {name: name.encode() for name in AWKWARD_NAMES}
    read = {entry.path: b"".join(store.read(entry)) for entry in walk(store, site.root)}
    assert read == {site.path(name): name.encode() for name in AWKWARD_NAMES}


@pytest.mark.parametrize("content", [b"ours", BIG], ids=["small", "big"])
def test_a_name_taken_meanwhile_is_not_overwritten(site, store, upload_to, content):
    upload = upload_to("a")
    store.stage(upload, pieces(content))
    site.put("a", b"theirs")
    with pytest.raises(NameTaken):
        store.publish(upload)
    store.discard(upload)
    assert site.files() == {"a": b"theirs"}
    assert site.leftovers() == []


def test_replacing_keeps_the_old_file_until_the_new_one_is_published(site, store, upload_to):
    site.put("a", b"old")
    upload = upload_to("a", replace=True)
    store.stage(upload, pieces(b"newer"))
    assert site.files()["a"] == b"old"
    store.publish(upload)
    assert site.files() == {"a": b"newer"}
    assert len(walk(store, site.root)) == 1


def test_a_staged_copy_outlives_its_client(site, store, upload_to):
    kept, dropped = upload_to("kept"), upload_to("dropped")
    with closing(site.connection().connect()) as first:
        for upload in (kept, dropped):
            first.stage(upload, pieces(BIG))
    assert store.staged(after_a_crash(kept)).size == len(BIG)
    store.publish(after_a_crash(kept))
    store.discard(after_a_crash(dropped))
    assert site.files() == {"kept": BIG}
    assert site.leftovers() == []


def test_an_upload_cut_short_is_found_by_what_was_remembered(site, store, upload_to):
    def failing():
        yield from pieces(BIG)
        raise TryLater("the source broke")

    upload = upload_to("a")
    remembered = [after_a_crash(upload)]
    upload.remember = lambda upload: remembered.append(after_a_crash(upload))
    with closing(site.connection().connect()) as first, pytest.raises(TryLater, match="source"):
        first.stage(upload, failing())
    store.discard(remembered[-1])
    store.discard(remembered[-1])
    assert site.files() == {}
    assert site.leftovers() == []


def test_discarding_never_touches_the_final_name(site, store, upload_to):
    upload = upload_to("a")
    store.stage(upload, pieces(b"x"))
    store.publish(upload)
    store.discard(after_a_crash(upload))
    store.discard(upload_to("a"))
    store.discard(upload_to("never/made"))
    assert site.files() == {"a": b"x"}


def test_a_changed_file_is_neither_read_nor_removed_as_its_old_version(site, store):
    site.put("a", b"first")
    entry = as_journalled(store.stat(site.path("a")))
    site.put("a", b"the second")
    with pytest.raises(SourceChanged):
        b"".join(store.read(entry))
    with pytest.raises(SourceChanged):
        store.delete(entry)
    with pytest.raises(SourceChanged):
        store.remove_source(entry, "token")
    assert site.files() == {"a": b"the second"}


def test_removal_takes_just_that_file_and_says_when_it_is_gone(site, store):
    for name in "abc":
        site.put(name, b"x")
    first, second = (as_journalled(store.stat(site.path(name))) for name in "ab")
    store.delete(first)
    store.remove_source(second, "token")
    assert site.files() == {"c": b"x"}
    with pytest.raises(NotFound):
        store.remove_source(second, "token")
    with pytest.raises((NotFound, SourceChanged)):
        b"".join(store.read(first))


def test_only_an_empty_folder_is_deleted(site, store):
    site.put("full/a", b"x")
    site.put("empty/b", b"x")
    site.take("empty/b")
    store.delete_folder(site.path("full"))
    store.delete_folder(site.path("empty"))
    assert site.files() == {"full/a": b"x"}
    assert Subfolder(site.path("empty")) not in list(store.list(site.root, False))


def test_a_read_closed_early_never_confuses_the_next(site, store):
    site.put("big", BIG)
    site.put("small", b"small")
    big, small = store.stat(site.path("big")), store.stat(site.path("small"))
    with closing(store.read(big)) as chunks:
        first = next(chunks)
    assert first == BIG[: len(first)]
    with suppress(Unreachable):
        assert b"".join(store.read(small)) == b"small"
