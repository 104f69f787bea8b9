"""SFTP servers that show nothing, or that end at once."""

import time

import pytest

from filemover.backends.sftp.openssh.questions import Questions
from filemover.errors import NeedsOperator
from tests.backends.client_calls import connect, deliver
from tests.servers import openssh
from tests.servers.openssh import OpenSsh


def test_a_file_that_the_server_does_not_show_is_not_overwritten(tmp_path):
    with OpenSsh(quirks=["shows_nothing", "rename_overwrites", "no_extensions"]) as server:
        site = server.site(tmp_path)
        site.put("a", b"theirs")
        with connect(site) as store, pytest.raises(NeedsOperator, match="does not show"):
            deliver(store, site.path("a"), b"ours")
        assert site.files()["a"] == b"theirs"


def test_a_login_scripts_text_is_read_even_if_ssh_has_ended(tmp_path, monkeypatch):
    def answer_and_fall_behind(questions, pid, answer=Questions.answer):
        answer(questions, pid)
        if questions.host_key:
            time.sleep(0.7)

    openssh.install_client()
    monkeypatch.setattr(Questions, "answer", answer_and_fall_behind)
    with OpenSsh(config=["Subsystem sftp echo Welcome to our server"]) as server:
        with pytest.raises(NeedsOperator) as caught:
            connect(server.site(tmp_path), client="openssh")
        assert "login scripts" in caught.value.remedy
