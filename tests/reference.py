"""Prints docs/reference.md from the schema. `make reference` runs it."""

from filemover.config.schema import json_schema

INTRODUCTION = """# Rules reference

This page lists every key of a rules file, and [The rules file](rules/README.md) explains how they
work together. `make reference` generates the page from the schema.

A rules file has `settings`, `connections`, `calendars`, `defaults` (any key of a rule) and `rules`.
"""
COMMON_KEYS = ["timeout", "max_connections", "bandwidth", "window"]


def maps_in(schema):
    """The maps with named keys that a value may be, or be a list of."""
    if "description" in schema and "properties" in schema:
        yield schema
    for part in [*schema.get("anyOf", []), *filter(None, [schema.get("items")])]:
        yield from maps_in(part)


def choices(schema):
    parts = [schema, *schema.get("anyOf", [])]
    return [value for part in parts for value in part.get("enum", [])]


def table(options, leave_out=()):
    keys = {key: each for key, each in options["properties"].items() if key not in leave_out}
    if keys:
        yield "| Key | Default | Meaning |\n|---|---|---|"
    for key, option in keys.items():
        default = option.get("default", "")
        shown = f"`{str(default).lower() if isinstance(default, bool) else default}`"
        shown = "required" if key in options.get("required", ()) else shown.replace("``", "")
        meaning = option["description"]
        if values := choices(option):
            meaning += f" One of {', '.join(f'`{value}`' for value in values)}."
        yield f"| `{key}` | {shown} | {meaning} |"
    yield ""


def section(title, options, leave_out=(), level="##"):
    yield f"{level} {title}\n\n{options['description']}\n"
    yield from table(options, leave_out)


def with_parts(title, options, prefix, level="##"):
    yield from section(title, options, level=level)
    parts = {}
    for key, option in options["properties"].items():
        for part in maps_in(
            {name: it for name, it in option.items() if name != "description"}
            | ({"description": option["description"]} if "properties" in option else {})
        ):
            parts.setdefault(str(part["properties"]), ({}, part))[0][f"`{prefix}{key}`"] = None
    for keys, part in parts.values():
        inner = next(iter(keys)).strip("`") + "."
        yield from with_parts(" and ".join(keys), part, inner, "###")


def connections(schema):
    """Yield the keys that all types share, and then each type's own keys and deviations."""
    kinds = {it["if"]["properties"]["type"]["const"]: it["then"] for it in schema["allOf"]}
    common = {key: kinds["ftp"]["properties"][key] for key in COMMON_KEYS}
    yield "## Connections\n\nEvery connection has a `type`, that type's keys, and these:\n"
    yield from table({"properties": common})
    for name, options in kinds.items():
        usual = [key for key in common if options["properties"][key] == common[key]]
        yield from section(f"[`{name}`](backends/{name}.md)", options, ["type", *usual], "###")
        if "oauth" in options["properties"]:
            yield "`oauth` has the same keys as [`settings.email.oauth`](#settingsemailoauth).\n"


def reference():
    schema = json_schema()
    yield INTRODUCTION
    yield from with_parts(
        "`settings`", next(maps_in(schema["properties"]["settings"])), "settings."
    )
    yield from with_parts("A rule", schema["definitions"]["rule"] | {"required": ["from"]}, "")

    yield from section("A calendar", schema["definitions"]["calendar"])

    yield from connections(schema["properties"]["connections"]["anyOf"][0]["additionalProperties"])

    yield "## Steps\n\nEvery step but `bundle` also takes `match`, to change only some files.\n"
    for name, step in schema["definitions"]["step"]["anyOf"][-1]["properties"].items():
        options = next(maps_in({"anyOf": step.get("anyOf", [step])}))
        yield from section(f"`{name}`", options, ["match"], "###")


def text():
    return "\n".join(reference()).replace("\n\n\n", "\n\n").rstrip() + "\n"


if __name__ == "__main__":
    print(text(), end="")
