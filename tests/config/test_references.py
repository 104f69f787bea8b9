from filemover.config.document import read_document
from filemover.config.problems import Problems
from filemover.config.references import Expansion
from filemover.options import OneOrMore, Options, SecretText
from filemover.system.secrets import Vault


class Login(Options):
    user: str
    password: SecretText | None = None


class Nested(Options):
    logins: OneOrMore[Login]
    tokens: OneOrMore[SecretText]
    headers: dict[str, SecretText]


def test_at_any_depth_only_secrets_keep_their_references(tmp_path, monkeypatch):
    monkeypatch.setenv("A", "filled")
    path = tmp_path / "nested.yaml"
    path.write_text('{logins: [{user: &a "${env:A}", password: *a}], tokens: *a, headers: {x: *a}}')
    problems = Problems(path)
    written = read_document(path, problems)
    assert Expansion(Nested, Vault(tmp_path, path), problems).apply(written, *written) == {
        "logins": [{"user": "filled", "password": "${env:A}"}],
        "tokens": "${env:A}",
        "headers": {"x": "${env:A}"},
    }
    assert not problems
