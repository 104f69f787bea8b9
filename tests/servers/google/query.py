"""The part of Drive's search language that the fake understands. The rest is refused."""

import re

from tests.servers.google.messages import Refusal, require

_TOKEN = re.compile(r"\s*('(?:[^'\\]|\\['\\])*'|[()=]|\w+)")


def parse_query(text):
    """Return a function that tells whether a file matches the query."""
    tokens = _TOKEN.findall(text)
    require(not _TOKEN.sub("", text).strip(), "Invalid Value: q")
    test = _any(tokens)
    require(not tokens, "Invalid Value: q")
    return test


def _any(tokens):
    return _joined(tokens, "or", any, lambda tokens: _joined(tokens, "and", all, _term))


def _joined(tokens, word, combine, parse):
    tests = [parse(tokens)]
    while tokens[:1] == [word]:
        del tokens[0]
        tests.append(parse(tokens))
    return lambda file: combine(test(file) for test in tests)


def _term(tokens):
    if tokens[:1] == ["("]:
        del tokens[0]
        test = _any(tokens)
        require(tokens and tokens.pop(0) == ")", "Invalid Value: q")
        return test
    term = tokens[:3]
    del tokens[:3]
    match term:
        case [parent, "in", "parents"]:
            parent = _text(parent)
            return lambda file: file.parent is not None and file.parent.id == parent
        case ["name", "=", name]:
            name = _text(name).lower()
            return lambda file: file.name.lower() == name
        case ["trashed", "=", "true" | "false" as wanted]:
            return lambda file: file.in_trash == (wanted == "true")
    raise Refusal(400, "invalid", "Invalid Value: q")


def _text(token):
    require(token.startswith("'"), "Invalid Value: q")
    return re.sub(r"\\(.)", r"\1", token[1:-1])
