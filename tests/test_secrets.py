import pytest

from filemover.errors import MoverError
from filemover.system.secrets import Secret, Vault, hide_if_path_is_filled_in, mask


@pytest.fixture
def vault(tmp_path):
    return Vault(tmp_path, tmp_path / "secrets.ini")


def test_references(vault, monkeypatch):
    monkeypatch.setenv("WORD", "${env:OTHER}")
    monkeypatch.setenv("CREDENTIALS", str(vault.folder))
    (vault.folder / "token").write_bytes(b" spaced \r\n")
    vault.secrets_file.write_bytes(b"\xef\xbb\xbf[sftp.bank]\r\nPassword = 100%;#a=b\r\n")
    assert vault.expand("a${env:WORD}$b") == "a${env:OTHER}$b"
    for path in ("token", "$CREDENTIALS/token", "${CREDENTIALS}/token"):
        assert vault.expand(f"${{file:{path}}}") == " spaced "
    assert vault.expand("${secret:sftp.bank.password}") == "100%;#a=b"


@pytest.mark.parametrize(
    ("text", "content", "words"),
    [
        ("${evn:A}", "", "did you mean 'env'"),
        ("${env:SURELY_UNSET}", "", "not set"),
        ("${file:gone}", "", "does not exist"),
        ("${secret:a.pasword}", "[a]\npassword = hunter2", "did you mean 'a.password'"),
        ("${secret:a.b}", "[a]\nhunter2", "line 2"),
        ("${secret:a.b}", "b = hunter2", "line 1"),
        ("${secret:a.b}", "[a]\nb = hunter2\nb = hunter2", "line 3"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(vault, text, content, words):
    vault.secrets_file.write_text(content)
    with pytest.raises(MoverError) as caught:
        vault.expand(text)
    message = f"{caught.value.cause}; {caught.value.remedy}"
    assert words in message
    assert "hunter2" not in message


def test_a_secret_is_never_printed_and_is_masked_once_read(vault, monkeypatch):
    monkeypatch.setenv("TOKEN", "first-line-7\nsecond-line-7")
    secret = Secret("Bearer ${env:TOKEN}", vault)
    assert "TOKEN" not in f"{secret} {secret!r}"
    assert secret.reveal() == "Bearer first-line-7\nsecond-line-7"
    assert mask("got second-line-7, first-line-7") == "got ***, ***"


@pytest.mark.parametrize(
    ("written", "value", "shown"),
    [
        ("https://${env:PART}/incoming", "a.example", "https://a.example/incoming/x"),
        ("https://b.example/${env:PART}", "incoming", "***/x"),
        ("${env:PART}?v=1", "HTTPS://c.example/incoming/partner_statements", "***/x"),
        ("https://d.example/${secret:web.token}/incoming", "", "https://d.example/***/incoming/x"),
    ],
)
def test_a_url_is_masked_if_its_path_is_filled_in_but_no_folder_is(
    vault, monkeypatch, written, value, shown
):
    monkeypatch.setenv("PART", value)
    vault.secrets_file.write_text("[web]\ntoken = path-token-7")
    hide_if_path_is_filled_in(url := vault.expand(written), written)
    assert mask(url.partition("?")[0] + "/x") == shown
    assert mask("/incoming/partner_statements") == "/incoming/partner_statements"
