"""The manual shows only rules that load, and leaves out no option."""

import re

import pytest
import typer

from filemover.cli.main import application
from filemover.config.loader import load
from filemover.config.schema import json_schema
from tests import reference
from tests.end_to_end.forked_commands import kill_once
from tests.harness import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
RECIPES = REPOSITORY / "docs/recipes.md"
SHOWN_RULES = [
    pytest.param(block, id=f"{page.relative_to(REPOSITORY)}-{number}")
    for page in PAGES
    if page != RECIPES
    for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
]


def described(schema):
    """Return each key that a map in the schema has, with its description."""
    if isinstance(schema, list):
        return [pair for each in schema for pair in described(each)]
    if not isinstance(schema, dict):
        return []
    own = schema["properties"].items() if "description" in schema and "properties" in schema else ()
    return [(key, it.get("description")) for key, it in own] + described(list(schema.values()))


@pytest.mark.parametrize("text", SHOWN_RULES)
def test_every_rules_file_in_the_docs_loads(text, tmp_path):
    # Secrets are replaced by stand-ins, so that no connection escapes validation.
    text = re.sub(r"\$\{(env|file|secret):[^}]*\}", "stand-in", text)
    (tmp_path / "rules.yaml").write_text(text)
    assert load(tmp_path / "rules.yaml", needs_secrets=False).rules


def test_each_recipe_is_the_file_that_its_test_runs():
    text = RECIPES.read_text()
    shown = re.findall(r"\]\(\.\./(examples/\S+)\)\n\n```yaml\n(.*?)```", text, re.DOTALL)
    assert len(shown) == text.count("```yaml") > 0
    assert [path for path, rules in shown if rules not in (REPOSITORY / path).read_text()] == []


def test_the_reference_is_up_to_date():
    assert (REPOSITORY / "docs/reference.md").read_text() == reference.text(), "run make reference"


def test_every_key_is_in_the_reference_with_a_meaning():
    keys = [pair for pair in described(json_schema()) if pair[0] != "type"]
    assert len(keys) > 100
    assert [key for key, meaning in keys if not meaning] == []
    text = reference.text()
    assert [key for key, _ in keys if f"`{key}`" not in text] == []


def test_every_command_and_option_is_in_the_manual():
    manual = "\n".join(page.read_text() for page in PAGES)
    commands = typer.main.get_command(application()).commands
    options = {each for command in commands.values() for it in command.params for each in it.opts}
    wanted = [*(f"`{name}" for name in commands), *(it for it in options if it.startswith("--"))]
    assert [word for word in wanted if word not in manual] == []


def links(page):
    """Return the file and the anchor of each link that stays within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]


def test_every_link_leads_somewhere():
    broken = [
        f"{page.relative_to(REPOSITORY)}: {target.name}#{anchor}"
        for page in [*PAGES, REPOSITORY / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_is_reached_from_the_index():
    indexes = [REPOSITORY / "docs/README.md", REPOSITORY / "docs/backends/README.md"]
    listed = {target for index in indexes for target, _ in links(index)}
    assert set(REPOSITORY.glob("docs/**/*.md")) - listed == {indexes[0]}


def test_every_page_that_the_code_names_exists():
    patterns = ["filemover/**/*.py", "tests/**/*.py", "examples/**/*.py", "systemd/*", "Makefile"]
    texts = [file.read_text() for pattern in patterns for file in REPOSITORY.glob(pattern)]
    named = {path for text in texts for path in re.findall(r"\bdocs/[\w/-]+\.(?:md|png)", text)}
    assert named
    assert [path for path in named if not (REPOSITORY / path).exists()] == []


def outline(text):
    """Return the lines of a command's output without its times, sizes, IDs and padding."""
    text = re.sub(r"[0-9a-f]{32}|\d[\d.]*(?:MB|B)?", "0", text)
    return [" ".join(line.split()) for line in text.splitlines() if line]


def test_getting_started_shows_what_the_commands_print(project):
    page = (REPOSITORY / "docs/getting-started.md").read_text()
    project.put("in/June.csv", b"id,amount\n")
    rules = project.folder / "rules.yaml"
    rules.write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    shown = re.findall(r"\$ filemover (.*)\n([^$`]*)", page)
    assert len(shown) == 2
    for command, output in shown:
        printed = project.run(*command.split()).stdout.replace(str(rules.parent), "/srv/demo")
        assert outline(printed) == outline(output)


def test_troubleshooting_shows_what_status_prints(project):
    page = (REPOSITORY / "docs/operating/troubleshooting.md").read_text()
    project.rule()
    project.put("in/July.csv", b"pay")
    kill_once(project, "after", "publish")
    project.take("out/July.csv")
    project.once(status=1)
    printed = project.run("status", status=1).stdout
    printed = printed.replace(project.path("out"), "bank:/inbound").replace("job", "payroll")
    shown = outline(re.search(r"```\n(.*?)```", page, re.DOTALL)[1])
    assert shown == [line for line in outline(printed) if "is not running" not in line]
