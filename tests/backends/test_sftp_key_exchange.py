"""New keys in the middle of an upload, whichever side asks for them."""

import random
from contextlib import closing

import pytest

from filemover.backends.base import Upload
from filemover.backends.sftp import bulk, channels, window
from tests.servers.openssh import OpenSsh
from tests.servers.other_sftp import AsyncSsh
from tests.servers.sftp_partners import open_partner

CONTENT = random.Random(4).randbytes(5_000_017)
GCM, CTR = "aes128-gcm@openssh.com", "aes128-ctr"


def deliver(site, store, chunks, **options):
    upload = Upload(site.path("a"), "token", **options)
    store.stage(upload, iter(chunks))
    store.publish(upload)
    return upload


def transport_of(store):
    return store._session.link._transport


def has_new_keys(store):
    return transport_of(store).session_id != transport_of(store).H


@pytest.mark.parametrize("kind", ["proftpd", "dropbear", "rclone", "asyncssh"])
def test_other_servers_give_new_keys_when_asked(servers, tmp_path_factory, monkeypatch, kind):
    monkeypatch.setattr(bulk.Packetizer, "REKEY_BYTES", 500_000)
    site = open_partner(kind, servers, tmp_path_factory.mktemp("site"))
    with closing(site.connection().connect()) as store:
        deliver(site, store, [CONTENT])
        assert has_new_keys(store)
    assert site.files() == {"a": CONTENT}


def test_both_sides_ask_for_new_keys_during_a_spread_upload(tmp_path, monkeypatch):
    monkeypatch.setattr(bulk.Packetizer, "REKEY_BYTES", 1_000_000)
    monkeypatch.setattr(window.Window, "note", lambda it, _: setattr(it, "steps", 6))
    monkeypatch.setattr(channels, "_paused_until", {})
    content = CONTENT * 3
    with OpenSsh(config=["RekeyLimit 1000000"]) as server:
        site = server.site(tmp_path, md5sum="true")
        with closing(site.connection().connect()) as store:
            options = {"size": len(content), "may_start_over": True, "wants_md5": True}
            assert deliver(site, store, [content], **options).proof
            assert has_new_keys(store) and store._channels._others
    assert site.files() == {"a": content}


@pytest.mark.parametrize("is_strict", [True, False], ids=["strict", "lax"])
def test_the_cipher_may_change_with_the_keys(tmp_path, monkeypatch, is_strict):
    """Only a strict key exchange starts the packets' numbers anew, and CTR's MAC covers them."""
    start = bulk.Transport.__init__
    monkeypatch.setattr(
        bulk.Transport, "__init__", lambda *it, **more: start(*it, strict_kex=is_strict, **more)
    )

    def chunks(transport):
        for cipher in (CTR, GCM, CTR):
            transport.get_security_options().ciphers = [cipher]
            yield CONTENT
            assert transport.local_cipher == cipher

    with AsyncSsh(tmp_path, rekey_bytes=500) as server:
        site = server.site("home")
        with closing(site.connection().connect()) as store:
            transport = transport_of(store)
            assert (transport.local_cipher, transport.agreed_on_strict_kex) == (GCM, is_strict)
            deliver(site, store, chunks(transport))
        assert site.files() == {"a": CONTENT * 3}
