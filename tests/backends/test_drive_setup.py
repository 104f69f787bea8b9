"""Logging in to Drive, waiting for it, and explaining what is set up wrongly."""

import json
from math import inf
from threading import Event

import httpx
import pytest
from pydantic import ValidationError

from filemover.errors import LoginRefused, NeedsOperator, NotFound, TryLater, Unreachable
from tests.backends.client_calls import connect
from tests.servers.google.accounts import DRIVE_SCOPE, PERSON, ROBOT, key_pair
from tests.servers.google.files import FOLDER
from tests.servers.google.messages import Reply
from tests.servers.google.trials import read_all, stage


@pytest.fixture
def site(site_of):
    return site_of("drive")


@pytest.fixture
def accounts(site):
    return site.google.accounts


def refusal(site, kind=NeedsOperator, **changes):
    with pytest.raises(kind) as raised, connect(site, **changes):
        pass
    line = f"{raised.value.cause}; {raised.value.remedy}"
    assert raised.value.remedy and "\n" not in line
    return line


def findings(site, folder, writes=False, removes=False, **changes):
    with connect(site, **changes) as store:
        return list(store.diagnose(folder, writes=writes, removes=removes))


@pytest.mark.parametrize(
    "text",
    [
        "1aB_c-9",
        "https://drive.google.com/drive/u/0/folders/1aB_c-9?usp=sharing",
        "https://drive.google.com/open?id=1aB_c-9",
        "https://docs.google.com/spreadsheets/d/1aB_c-9/edit#gid=0",
    ],
)
def test_an_id_may_be_pasted_as_an_address(site, text):
    assert site.connection(folder_id=text).folder_id.id == "1aB_c-9"


@pytest.mark.parametrize(
    "option",
    [
        {"folder_id": "My Drive"},
        {"folder_id": "reports/2027"},
        {"folder_id": "https://drive.google.com/drive/my-drive"},
        {"endpoint_url": "localhost:80"},
        {"endpoint_url": "http://localhost:99999"},
        {"export": "doc"},
    ],
)
def test_a_bad_option_is_rejected(site, option):
    with pytest.raises(ValidationError, match=next(iter(option))):
        site.connection(**option)


def test_a_wrong_folder_is_explained(site, accounts):
    assert "check folder_id" in refusal(site, folder_id="1nothing")
    assert "not a folder" in refusal(site, folder_id=site.add("a", b"x").id)
    assert "trash" in refusal(site, folder_id=site.add("b", mime_type=FOLDER, trashed=True).id)
    assert f"{ROBOT} may see" in refusal(site, credentials_file=accounts.key_file())


@pytest.mark.parametrize(
    "text",
    [
        "",
        "hunter2",
        '["hunter2"]',
        '{"refresh_token": "hunter2"}',
        '{"installed": {"client_secret": "hunter2"}}',
        '{"type": "service_account", "client_email": "a", "private_key": "hunter2"}',
    ],
)
def test_a_wrong_credentials_file_is_explained_but_not_quoted(site, tmp_path, text):
    (tmp_path / "key.json").write_text(text)
    line = refusal(site, credentials_file=str(tmp_path / "key.json"))
    assert "JSON key" in line and "hunter2" not in line


def test_a_credentials_file_that_went_missing_is_not_a_file_gone_from_drive(site, tmp_path):
    (tmp_path / "key.json").touch()
    connection = site.connection(credentials_file=str(tmp_path / "key.json"))
    (tmp_path / "key.json").unlink()
    with pytest.raises(NeedsOperator, match="cannot read") as raised:
        connection.connect()
    assert not isinstance(raised.value, NotFound)


def test_a_revoked_key_or_token_refuses_the_login_at_once(site, accounts):
    key_file = accounts.key_file(private_key=key_pair("revoked")[0])
    assert "revoked" in refusal(site, LoginRefused, credentials_file=key_file)
    accounts.refresh_token = "another"
    assert "refresh-token-value" not in refusal(site, LoginRefused)
    assert site.google.calls == ["token", "token"]


def test_impersonating_takes_a_service_account_with_delegation(site, accounts):
    assert "only a service account" in refusal(site, impersonate=PERSON)
    options = {"credentials_file": accounts.key_file(), "impersonate": PERSON}
    assert "domain-wide delegation" in refusal(site, LoginRefused, **options)
    accounts.delegated_scopes.add(DRIVE_SCOPE)
    with connect(site, **options) as store:
        store.publish(stage(store, "a"))
    assert site.file("a").owner == PERSON
    assert findings(site, "", writes=True, removes=True, **options) == []


def test_a_missing_scope_or_api_is_explained(site, accounts):
    site.google.fail("files.get", 403, "accessNotConfigured")
    assert "enable that API" in refusal(site)
    accounts.granted_scopes = {"email"}
    assert "with the scope" in refusal(site)


def test_an_expired_token_is_renewed_even_during_an_upload(site, accounts):
    site.google.before("files.create", accounts.tokens.clear)
    with connect(site) as store:
        store.publish(stage(store, "a"))
    assert (site.files(), site.google.calls.count("token")) == ({"a": b"ours"}, 2)


@pytest.mark.parametrize(
    ("call", "status", "reason"),
    [
        ("files.list", 429, "rateLimitExceeded"),
        ("files.list", 403, "userRateLimitExceeded"),
        ("files.list", 503, "backendError"),
        ("files.get", None, ""),
        ("token", 503, "backendError"),
    ],
)
def test_a_passing_failure_is_waited_out(site, call, status, reason):
    site.put("a", b"x")
    site.google.fail(call, status, reason)
    with connect(site) as store:
        assert read_all(store) == [("a", b"x")]
    assert site.google.faults[0].times == 0


def test_backing_off_ends_with_the_timeout(site):
    site.google.fail("files.list", 403, "rateLimitExceeded", times=inf)
    with connect(site, timeout="1s") as store, pytest.raises(TryLater) as raised:
        read_all(store)
    assert "750 GB" in raised.value.remedy
    assert 1 <= site.google.calls.count("drive.files.list") <= 4


def test_a_server_that_hangs_is_given_up(site):
    over = Event()
    site.google.intercept("files.list", lambda _: over.wait(60) and None)
    with connect(site, timeout="1s") as store, pytest.raises(Unreachable, match="timed out"):
        read_all(store)
    over.set()


def test_a_server_that_is_not_google_is_named(site):
    site.google.intercept("token", lambda _: Reply(body=b"<html>Sign in</html>"), times=inf)
    assert "endpoint_url" in refusal(site, Unreachable, timeout="1s")


def test_a_service_account_is_told_that_it_has_no_storage(site, accounts):
    site.top.roles[ROBOT] = "writer"
    key_file = accounts.key_file()
    assert findings(site, "", credentials_file=key_file) == []
    (finding,) = findings(site, "new/folder", writes=True, credentials_file=key_file)
    assert finding.is_error and "no storage" in finding.message
    with connect(site, credentials_file=key_file) as store, pytest.raises(NeedsOperator) as error:
        stage(store, "a")
    assert "shared drive" in error.value.remedy


@pytest.mark.parametrize(
    ("role", "use", "words", "is_error"),
    [
        ("reader", "writes", "may not add files", True),
        ("writer", "writes", "neither replace", False),
        ("writer", "removes", "Content manager", True),
    ],
)
def test_a_role_that_falls_short_is_named(site_of, role, use, words, is_error):
    site = site_of("shared-drive")
    site.top.roles[ROBOT] = "fileOrganizer"
    assert findings(site, "work", writes=True, removes=True) == []
    site.top.roles[ROBOT] = role
    (finding,) = findings(site, "work", **{use: True})
    assert words in finding.message and finding.is_error == is_error


def test_others_files_in_my_drive_and_twin_folders_are_pointed_out(site):
    site.add("in", mime_type=FOLDER)
    site.add("a", b"x", site.add("in", mime_type=FOLDER), owner="other@example.com")
    twins, owners = findings(site, "in", removes=True)
    assert "2 folders" in twins.message and not twins.is_error
    assert "only a file's owner" in owners.message and owners.is_error


@pytest.mark.parametrize(
    ("parameters", "status"),
    [
        ({}, 200),
        ({"fields": "files(md5)"}, 400),
        ({"pageSize": "1001"}, 400),
        ({"maxResults": "5"}, 400),
        ({"q": "name = 'it's'"}, 400),
        ({"corpora": "drive"}, 403),
    ],
)
def test_the_fake_refuses_what_google_would(site, parameters, status):
    with open(site.options["credentials_file"]) as file:
        form = json.load(file) | {"grant_type": "refresh_token"}
    with httpx.Client(base_url=site.google.url, trust_env=False) as client:
        parameters = {"q": "trashed = false", "fields": "files(name)"} | parameters
        token = client.post("token", data=form).json()["access_token"]
        client.headers["authorization"] = f"Bearer {token}"
        reply = client.get("drive/v3/files", params=parameters)
    assert reply.status_code == status
    assert reply.is_error or reply.json() == {"files": [{"name": "Top"}]}
