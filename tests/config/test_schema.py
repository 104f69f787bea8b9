import json

import pytest

from filemover.config.field_types import keys_of
from filemover.config.schema import json_schema
from filemover.rules.rule import Rule
from filemover.system import plugins

SCHEMA = json.loads(json.dumps(json_schema()))
RULE = SCHEMA["definitions"]["rule"]


def types(schema):
    listed = (choice["type"] for choice in schema.get("anyOf", [schema]))
    return {name for each in listed for name in ([each] if isinstance(each, str) else each)}


def test_a_rule_has_the_keys_of_the_model_and_may_get_any_from_defaults():
    assert RULE["properties"].keys() == keys_of(Rule).keys()
    assert all(each["description"] for each in RULE["properties"].values())
    assert RULE["additionalProperties"] is False
    assert "required" not in RULE


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("from", {"string", "number", "boolean"}),
        ("retries", {"integer", "string"}),
        ("archive", {"object", "string", "number", "boolean"}),
        ("to", {"array", "object", "string", "number", "boolean"}),
        ("after", {"array", "object", "string", "number", "boolean"}),
        ("vars", {"object"}),
    ],
)
def test_short_forms(key, expected):
    assert types(RULE["properties"][key]) == expected


def test_every_step_and_backend_is_there():
    *bare, with_options = SCHEMA["definitions"]["step"]["anyOf"]
    assert with_options["properties"].keys() == plugins.available("steps").keys()
    assert {"gzip", "rename"} & {each["const"] for each in bare} == {"gzip"}
    connection = SCHEMA["properties"]["connections"]["anyOf"][0]["additionalProperties"]
    assert connection["properties"]["type"]["enum"] == sorted(plugins.available("backends"))
