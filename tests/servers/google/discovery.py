"""The checks of requests and replies against the discovery documents in Google's client."""

import json
import re
from functools import cache
from urllib.parse import unquote

from googleapiclient.discovery_cache import get_static_doc

from tests.servers.google.messages import Refusal, require

_TYPES = {"string": str, "boolean": bool, "integer": int, "array": list, "object": dict}
_SPELLINGS = {"boolean": "true|false", "integer": r"-?\d+", "string": "(?s).*"}


class Method:
    def __init__(self, document, description):
        self.description = description
        self.name = description["id"]
        self._schemas = document["schemas"]
        self._parameters = document["parameters"] | description.get("parameters", {})

    def parameters(self, pairs):
        found = {}
        for name, value in pairs:
            rules = self._parameters.get(name)
            require(rules and not rules.get("deprecated"), f"Unknown parameter {name}")
            require(name not in found, f"Repeated parameter {name}")
            require(re.fullmatch(_SPELLINGS[rules["type"]], value), f"Invalid value for {name}")
            require(value in rules.get("enum", [value]), f"Invalid value for {name}")
            found[name] = value if rules["type"] == "string" else json.loads(value)
            if "maximum" in rules:
                require(int(rules["minimum"]) <= found[name] <= int(rules["maximum"]), name)
        for name, rules in self._parameters.items():
            require(name in found or not rules.get("required"), f"Required parameter: {name}")
        if "fields" in found:
            self._check_mask(_parse_mask(found["fields"]), self.description["response"])
        return found

    def body(self, raw):
        if "request" not in self.description:
            require(not raw, "This method takes no body")
            return None
        body = json.loads(raw)
        self._check_value(body, self.description["request"], "body")
        return body

    def select(self, resource, fields):
        self._check_value(resource, self.description["response"], "the fake's own reply")
        require(fields, "The fake answers only with the fields that are asked for")
        return _select(resource, _parse_mask(fields))

    def _resolve(self, schema):
        return self._schemas[schema["$ref"]] if "$ref" in schema else schema

    def _check_value(self, value, schema, where):
        schema = self._resolve(schema)
        require(isinstance(value, _TYPES.get(schema["type"], object)), f"Wrong type at {where}")
        if schema["type"] == "array":
            for each in value:
                self._check_value(each, schema["items"], where)
        elif schema["type"] == "object":
            for key, each in value.items():
                inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
                require(inner, f"Unknown field {key} at {where}")
                self._check_value(each, inner, key)

    def _check_mask(self, mask, schema):
        schema = self._resolve(schema)
        schema = self._resolve(schema.get("items", schema))
        for name, inner in mask.items():
            require(name in schema.get("properties", {}), f"Invalid field selection {name}")
            self._check_mask(inner, schema["properties"][name])


def find_method(verb, path):
    """Return the method at this address, and the parameters in its path."""
    for its_verb, pattern, method in _routes():
        if verb == its_verb and (found := pattern.fullmatch(path)):
            return method, [(name, unquote(value)) for name, value in found.groupdict().items()]
    raise Refusal(404, "notFound", f"No method {verb} {path}")


@cache
def _routes():
    routes = []
    for api, version in (("drive", "v3"), ("sheets", "v4")):
        document = json.loads(get_static_doc(api, version))
        for description in _methods(document):
            paths = [document["servicePath"] + description["path"]]
            if "mediaUpload" in description:
                paths.append(description["mediaUpload"]["protocols"]["simple"]["path"][1:])
            for path in paths:
                pattern = re.compile(re.sub(r"\{\+?(\w+)\}", r"(?P<\1>[^/:]+)", path))
                routes.append((description["httpMethod"], pattern, Method(document, description)))
    # `files/generateIds` is not `files/{fileId}`.
    return sorted(routes, key=lambda route: route[1].groups)


def _methods(resource):
    yield from resource.get("methods", {}).values()
    for inner in resource.get("resources", {}).values():
        yield from _methods(inner)


def _parse_mask(text):
    """Parse a field mask: `a,b.c(d)` gives {a: {}, b: {c: {d: {}}}}."""
    open_masks = [{}]
    for token in re.findall(r"[(),]|[^(),]+", text):
        if token == ")":
            open_masks.pop()
            require(open_masks, f"Invalid field selection {text}")
        elif token != "(" and token != ",":
            last = open_masks[-1]
            for name in re.split("[./]", token.strip()):
                last = last.setdefault(name, {})
        elif token == "(":
            open_masks.append(last)
    require(len(open_masks) == 1, f"Invalid field selection {text}")
    return open_masks[0]


def _select(value, mask):
    if not mask:
        return value
    if isinstance(value, list):
        return [_select(each, mask) for each in value]
    return {name: _select(value[name], inner) for name, inner in mask.items() if name in value}
