"""Rules that are spread over several files."""

import os

import pytest

from filemover.config.loader import load
from filemover.engine.selection import selections
from filemover.service.rules_file import RulesFile

MAIN = 'include: "partners/*"\n'


def rule(name, **keys):
    more = "".join(f"    {key}: {value}\n" for key, value in keys.items())
    return f"rules:\n  {name}:\n    from: in/{name}\n    to: out/{name}\n{more}".encode()


@pytest.fixture(autouse=True)
def acme(project):
    project.put("partners/acme.yaml", rule("acme"))


def test_files_share_connections_and_defaults_and_may_have_their_own(project, read):
    project.put("partners/hosts.yaml", b"connections: {web: {type: http, url: 'http://a.test'}}")
    project.put("partners/zeta.yaml", b"defaults: {group: z, retries: 7}\n" + rule("zeta"))
    project.put("partners/empty.yaml", b"# Nothing yet.\n")
    project.put("more/a/b.yaml", b"rules: {fetch: {from: 'web:a.csv', to: out}}")
    rulebook = read(
        """
        include: [partners/*, partners/acme.yaml, "more/**/*.yaml", "*.yaml"]
        defaults: {retries: 2, settle: 9s}
        rules: {main: {from: in/main, to: out/main}}
        """
    )
    assert [(name, it.group, it.retries, it.settle) for name, it in rulebook.rules.items()] == [
        *(("main", "", 2, 9), ("acme", "", 2, 9), ("zeta", "z", 7, 9), ("fetch", "", 2, 9))
    ]
    assert rulebook.rules["acme"].source.root == str(project.folder / "in/acme")


def test_backups_and_hidden_files_are_not_included(project, read):
    for name in ("acme.yaml~", "#acme.yaml#", ".acme.yaml.swp", "acme.yaml.bak", "a.dpkg-old"):
        project.put(f"partners/{name}", rule("acme"))
    os.mkfifo(project.folder / "partners/pipe")
    project.put("partners/@eaDir/acme.yaml", rule("acme"))
    assert read('include: "partners/**"').included == (project.folder / "partners/acme.yaml",)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (rule("b", settle="soon"), "5: rules.b.settle: "),
        (rule("b", match="*.csv"), "5: YAML gives"),
        (b"rules:\n\tb: {}\n", "2: this line is indented with a tab"),
        (b"rules: {}\n# \xff\n", "2: this is not UTF-8"),
        (b"defaults:\n  setle: 1s\n" + rule("b"), "2: defaults.setle (as used by b): unknown key"),
        (b"\nsettings: {timezone: UTC}\n", "2: settings: an included file cannot have 'settings'"),
        (b"include: more/*\n", "1: include: an included file cannot have 'include'; move"),
        (b"b: {from: in, to: out}\n", "1: b: unknown key 'b'; if it is a rule, indent it"),
        (b"These are the partners' files.\n", "1: this is not a rules file"),
        (b"rules: {b: 1}\n", "1: rules.b: expected a map"),
        (rule("acme"), "2: rules.acme: a rule of this name is also in {folder}/acme.yaml:2;"),
    ],
)
def test_an_error_names_its_file_and_line(project, refused, content, said):
    project.put("partners/b.yaml", content)
    folder = project.folder / "partners"
    (line,) = refused(MAIN)
    assert line.startswith(f"{folder}/b.yaml:{said.format(folder=folder)}")


def test_a_broken_link_is_an_error(project, refused):
    (project.folder / "partners/b.yaml").symlink_to("gone.yaml")
    (line,) = refused(MAIN)
    assert "partners/b.yaml: cannot read the rules file" in line


def test_a_connection_of_the_main_file_cannot_be_repeated(project, refused):
    connection = "connections: {web: {type: http, url: 'http://a.test'}}\n"
    project.put("partners/b.yaml", connection.encode())
    (line,) = refused(MAIN + connection)
    assert f"a connection of this name is also in {project.rules_file}:2" in line


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("partner/*.yaml", "partner: No such file or directory; relative paths start"),
        ("partners/acme.yml", "acme.yml: No such file"),
        ("partners/", "partners is a folder; write it like"),
        ("partners/*.yml", "neither this file nor any included has rules"),
        ("", "expected a file's name or a glob"),
        ("[{a: b}]", "expected a file's name or a glob"),
    ],
)
def test_an_include_that_gives_nothing_is_explained(refused, value, said):
    (line,) = refused(f"include: {value}\n")
    assert line.startswith("1: ") and said in line


def test_a_glob_that_matches_nothing_beside_other_rules_is_a_warning(read):
    (warning,) = read("include: [partners/*.yaml, partners/*.yml]").warnings
    assert "include[2]: no file matches" in warning


def test_the_fingerprint_covers_the_content_of_included_files(project):
    project.rules_file.write_text(MAIN + "settings: {database: 'postgresql://a.test/journal'}")
    first = load(project.rules_file).fingerprint
    project.put("partners/acme.yaml", b"# A comment.\n" + rule("acme"))
    assert load(project.rules_file).fingerprint == first
    project.put("partners/acme.yaml", b"defaults: {settle: 1s}\n" + rule("acme"))
    assert load(project.rules_file).fingerprint != first


@pytest.mark.parametrize("source", [".", "partners"])
def test_no_rule_takes_an_included_file_even_before_it_is_loaded(project, read, source):
    job = f"{{from: {source}, to: ../elsewhere, recursive: true, match: '*'}}"
    selection = selections(read(f"include: partners/*.yaml\nrules: {{job: {job}}}"))["job"]
    names = ("acme.yaml", "new.yaml", "data.csv")
    taken = [it for it in names if selection.could_take(f"{project.folder}/partners/{it}")]
    assert taken == ["data.csv"]


def test_clear_may_not_delete_included_files(refused):
    job = "{from: in/job, schedule: manual, to: {path: partners, clear: true}}"
    (line,) = refused(f"{MAIN}rules: {{job: {job}}}")
    assert "this would delete included rules files" in line


def test_saving_adding_or_removing_an_included_file_is_one_change(project):
    def changes():
        seen = [watched.has_changed(), watched.has_changed()]
        watched.note_loading()
        return [*seen, watched.has_changed()]

    project.write_rules(MAIN)
    watched = RulesFile(project.rules_file)
    project.put("partners/acme.yaml~", b"")
    assert changes() == [False, False, False]
    for edit in (
        lambda: project.put("partners/acme.yaml", rule("acme", retries=1)),
        lambda: project.put("partners/b.yaml", rule("b")),
        lambda: project.take("partners/b.yaml"),
        # The reload is refused here, and the missing file must be watched for all the same.
        lambda: project.write_rules("include: late.yaml"),
        lambda: project.put("late.yaml", rule("late")),
    ):
        edit()
        assert changes() == [False, True, False]
    with open(project.folder / "late.yaml", "ab", buffering=0) as file:
        file.write(b"    retries: 1\n")
        assert not any(watched.has_changed() for _ in range(3))
    assert changes() == [False, True, False]
