"""Drive as a destination: nothing is lost or duplicated."""

import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from math import inf
from threading import Barrier

import pytest

from filemover.backends.drive import resumable
from filemover.backends.google.session import Request
from filemover.errors import (
    AmbiguousReply,
    NameTaken,
    NeedsOperator,
    ReplyLost,
    TryLater,
    Unreachable,
)
from tests.backends.client_calls import connect
from tests.servers.dead_end import WAYS, dead_end
from tests.servers.google.accounts import ROBOT
from tests.servers.google.files import FOLDER, NATIVE
from tests.servers.google.messages import FALSE_SUCCESSES, Reply
from tests.servers.google.trials import journalled, new_upload, stage
from tests.servers.google.uploads import BLOCK

PART = 2 * BLOCK
CONTENT = random.Random(1).randbytes(2 * PART + 5)
PATH = "work/a"


@pytest.fixture
def site(site_of, monkeypatch):
    monkeypatch.setattr(resumable, "PART_SIZE", PART)
    monkeypatch.setattr("filemover.backends.google.session._FIRST_PAUSE", 0.01)
    return site_of("shared-drive")


@pytest.fixture
def store(site):
    with connect(site) as store:
        yield store


@pytest.mark.parametrize("size", [PART - 1, PART, PART + 1, 2 * PART])
def test_content_may_end_anywhere_in_a_part(site, store, size):
    store.publish(stage(store, PATH, CONTENT[:size]))
    assert site.files() == {"a": CONTENT[:size]}


@pytest.mark.parametrize("part", range(3))
@pytest.mark.parametrize("done", [False, True], ids=["refused", "stored"])
@pytest.mark.parametrize("status", [500, 429, None])
def test_an_upload_survives_a_failure_of_any_part(site, store, status, done, part):
    site.google.fail("upload", status, done=done, skip=part)
    store.publish(stage(store, PATH, CONTENT))
    assert site.files() == {"a": CONTENT}
    assert site.google.calls.count("upload") == (4 if done else 5)


def test_what_drive_did_not_keep_is_sent_again(site, store):
    site.google.uploads.most_kept = 100_000
    store.publish(stage(store, PATH, CONTENT))
    assert site.files() == {"a": CONTENT}


def test_an_upload_that_gets_nowhere_ends(site):
    site.google.uploads.most_kept = 0
    with connect(site, timeout="1s") as store, pytest.raises(Unreachable, match="keeps none"):
        stage(store, PATH, CONTENT)


@pytest.mark.parametrize("lapse", ["expired", "rewound"])
def test_a_lost_upload_is_tried_later_and_leaves_nothing(site, store, lapse):
    if lapse == "expired":
        site.google.before("upload", site.google.uploads.sessions.clear, skip=1)
    else:
        site.google.intercept("upload", lambda _: Reply(308), skip=1)
    upload = new_upload(PATH)
    with pytest.raises(TryLater, match="cannot write work/a"):
        store.stage(upload, iter([CONTENT]))
    store.discard(upload)
    assert site.files() == {}


def test_a_copy_stored_without_any_answer_is_found_by_its_remembered_id(site):
    upload, remembered = new_upload(PATH), []
    upload.remember = lambda upload: remembered.append(journalled(upload))
    site.google.fail("upload", 500, done=True, times=inf)
    with connect(site, timeout="1s") as store:
        with pytest.raises(Unreachable):
            store.stage(upload, iter([b"x"]))
        assert len(site.files()) == 1
        store.discard(remembered[0])
    assert (site.files(), site.trash()) == ({}, [])


def test_memory_is_flat_while_uploading(store):
    stage(store, PATH)
    tracemalloc.start()
    try:
        store.stage(new_upload(PATH), repeat(CONTENT, 30))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10 * PART


@pytest.mark.parametrize("done", [False, True])
@pytest.mark.parametrize("status", [503, None])
def test_a_publish_is_sent_once_and_its_outcome_can_be_told(site, store, status, done):
    upload = stage(store, PATH)
    site.google.fail("files.update", status, done=done)
    with pytest.raises(ReplyLost) as raised:
        store.publish(upload)
    assert type(raised.value) is (AmbiguousReply if status else ReplyLost)
    assert site.google.calls.count("drive.files.update") == 1
    assert (store.stat(PATH) is not None, store.staged(upload) is None) == (done, done)
    store.publish(journalled(upload))
    assert site.files() == {"a": b"ours"}


@pytest.mark.parametrize("reply", FALSE_SUCCESSES.values(), ids=FALSE_SUCCESSES)
def test_no_step_is_taken_for_done_on_a_false_success(site, store, reply):
    site.put("a", b"old")
    for call in ("generateIds", "files.create", "upload", "files.get", "files.list"):
        site.google.intercept(call, lambda _: reply)
    upload = stage(store, PATH, replace=True)
    site.google.intercept("files.update", lambda _: reply)
    with pytest.raises(AmbiguousReply):
        store.publish(upload)
    assert store.staged(upload) and site.trash() == []
    site.google.intercept("files.update", lambda _: reply, skip=1)
    store.publish(upload)
    assert site.files() == {"a": b"ours"}


@pytest.mark.parametrize("way", WAYS)
def test_a_request_that_was_never_sent_is_not_in_doubt(site, monkeypatch, way):
    with dead_end(way, monkeypatch) as url, connect(site) as store:
        store._session._http.timeout = 0.1
        with pytest.raises(Unreachable) as raised:
            store._session.commit(Request("PATCH", url, {}), "publish a", dict)
    assert type(raised.value) is Unreachable


def test_a_name_taken_just_before_the_rename_is_given_back(site, store):
    upload = stage(store, PATH)
    site.google.before("files.update", lambda: site.put("a", b"theirs"))
    with pytest.raises(NameTaken):
        store.publish(upload)
    store.discard(upload)
    assert (site.files(), site.trash()) == ({"a": b"theirs"}, [])


def test_a_file_that_comes_just_before_the_rename_is_replaced_if_asked(site, store):
    upload = stage(store, PATH, replace=True)
    site.google.before("files.update", lambda: site.put("a", b"theirs"))
    store.publish(upload)
    assert site.files() == {"a": b"ours"}


@pytest.mark.parametrize("fate", ["taken", "taken late", "replaced", "unknown"])
def test_a_file_that_has_had_its_name_is_not_published_again(site, store, fate):
    upload = stage(store, PATH)
    ours = site.drive.files[upload.handle]

    def rename_and_meddle(proceed):
        reply = proceed()
        theirs = site.add("a", b"theirs")
        if fate == "taken":
            ours.parent = site.folder("done")
        elif fate == "taken late":
            site.google.before("files.update", lambda: setattr(ours, "parent", site.folder("done")))
        elif fate == "replaced":
            theirs.properties = {f"replaces:{ours.id}": "yes"}
        else:
            site.google.fail("files.list", 403)
        return reply

    site.google.intercept("files.update", rename_and_meddle)
    store.publish(upload)
    assert ours.name == "a"


def test_a_file_that_comes_just_before_its_folder_is_removed_survives(site, store):
    folder = site.folder("sub")
    site.add("cleared", b"x", folder, trashed=True)
    site.google.before("files.update", lambda: site.put("sub/a", b"x"))
    store.delete_folder("work/sub")
    assert site.files() == {"sub/a": b"x"}
    site.take("sub/a")
    store.delete_folder("work/sub")
    assert folder.trashed


def test_the_name_is_checked_again_after_a_rate_limit(site, store):
    upload = stage(store, PATH)
    site.google.fail("files.update", 403, "userRateLimitExceeded")
    site.google.before("files.list", lambda: site.put("a", b"theirs"), skip=2)
    with pytest.raises(NameTaken):
        store.publish(upload)
    assert site.google.calls.count("drive.files.update") == 1


@pytest.mark.parametrize("lagging", [False, True])
@pytest.mark.parametrize(("step", "done"), [(0, False), (0, True), (1, False), (1, True)])
def test_a_replacement_broken_off_anywhere_ends_with_one_file(site, store, step, done, lagging):
    site.put("a", b"old")
    site.drive.lagging = lagging
    upload = stage(store, PATH, b"new", replace=True)
    md5 = store.staged(upload).md5
    # A dropped connection would not stop the second step, which is safe to repeat.
    site.google.fail("files.update", 403 if step else None, done=done, skip=step)
    with connect(site) as dying, pytest.raises(ReplyLost):
        dying.publish(upload)
    assert "a" in site.files()
    # The engine's recovery does the same.
    if store.stat(PATH).md5 != md5:
        assert store.staged(journalled(upload))
        store.publish(upload if (step, done) == (0, False) else journalled(upload))
    assert (site.files(), site.trash()) == ({"a": b"new"}, ["a"])
    assert store.staged(upload) is None


def test_finishing_a_replacement_spares_an_old_file_that_was_moved_away(site, store):
    old = site.add("a", b"old")
    upload = stage(store, PATH, b"new", replace=True)
    site.google.fail("files.update", 500, done=True)
    with pytest.raises(ReplyLost):
        store.publish(upload)
    old.parent = site.folder("kept")
    store.publish(journalled(upload))
    assert site.files() == {"a": b"new", "kept/a": b"old"}


@pytest.mark.parametrize(
    "meddling", [None, "twin", "edit before the rename", "edit before the trashing"]
)
def test_only_the_version_that_was_seen_is_replaced(site, store, meddling):
    site.put("a", b"earlier")
    upload = stage(store, PATH, replace=True, replaces_stamp=store.stat(PATH).stamp)
    if meddling is None:
        store.publish(upload)
        assert site.files() == {"a": b"ours"}
        return
    if meddling == "twin":
        site.add("a", b"theirs")
    else:
        site.google.before(
            "files.update", lambda: site.put("a", b"theirs"), skip="trashing" in meddling
        )
    with pytest.raises(NameTaken):
        store.publish(upload)
    store.discard(upload)
    assert (list(site.files().values())[-1], site.trash()) == (b"theirs", [])


def test_replacing_takes_every_file_of_that_name(site, store):
    for name in ("a", "a", "A"):
        site.add(name, b"old")
    store.publish(stage(store, PATH, replace=True))
    assert site.files() == {"a": b"ours", "A": b"old"}


@pytest.mark.parametrize("kind", ["folder", "shortcut", "document"])
def test_only_a_plain_file_is_replaced(site, store, kind):
    site.add("a.docx", mime_type=NATIVE + kind)
    with pytest.raises(NameTaken):
        store.publish(stage(store, "work/a.docx", replace=True))
    assert site.trash() == []


def test_a_role_that_cannot_trash_does_not_begin_to_replace(site, store):
    site.put("a", b"old")
    site.top.roles[ROBOT] = "writer"
    with pytest.raises(NeedsOperator, match="cannot replace") as raised:
        store.publish(stage(store, PATH, replace=True))
    assert "Content manager" in raised.value.remedy
    assert "drive.files.update" not in site.google.calls


@pytest.mark.parametrize(("role", "in_trash"), [("organizer", 0), ("fileOrganizer", 1)])
def test_a_staged_copy_is_deleted_where_the_role_allows(site, store, role, in_trash):
    site.top.roles[ROBOT] = role
    store.discard(stage(store, PATH))
    assert (site.files(), len(site.trash())) == ({}, in_trash)


@pytest.mark.parametrize("lagging", [False, True])
def test_racing_clients_make_each_folder_once_and_one_gets_the_name(site, lagging):
    site.drive.lagging = lagging
    together = Barrier(4, timeout=60)

    def deliver(_):
        with connect(site) as store:
            together.wait()
            upload = stage(store, "work/new/deep/a")
            together.wait()
            try:
                store.publish(upload)
            except NameTaken:
                store.discard(upload)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(deliver, range(4)))
    names = sorted(file.name for file in site.drive.files.values())
    assert names == ["Top", "a", "deep", "new", "work"]


def test_a_folder_made_without_an_answer_is_not_made_again(site, store):
    site.google.fail("files.create", 500, done=True)
    store.publish(stage(store, "work/new/a"))
    assert [file.mime_type for file in site.drive.children(site.folder())] == [FOLDER]


def test_a_folder_is_not_empty_while_its_listing_lags(site, store):
    site.drive.lagging = True
    store.publish(stage(store, "work/new/a"))
    store.delete_folder("work/new")
    assert site.files() == {"new/a": b"ours"}


def test_nothing_is_published_into_a_folder_that_was_renamed(site, store):
    upload = stage(store, "work/inbox/a")
    site.folder("inbox").name = "done"
    with pytest.raises(TryLater, match="moved or renamed"):
        store.publish(upload)


def test_writing_in_place_gives_the_final_name_at_once(site, store):
    site.put("a.csv", b"old")
    upload = stage(store, "work/a.csv", in_place=True, replace=True)
    assert store.staged(upload).path == "work/a.csv"
    store.discard(upload)
    assert site.files() == {"a.csv": b"ours"}
    assert site.file("a.csv").mime_type == "text/csv"


def test_a_name_that_is_not_utf8_fails_with_the_cause(site, store):
    with pytest.raises(NeedsOperator, match="not UTF-8"):
        stage(store, "work/caf\udce9")
    with pytest.raises(NeedsOperator, match="not UTF-8"):
        store.stat("work/caf\udce9")
    assert site.files() == {}
