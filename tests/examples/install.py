"""The installation of an example's own rules file into a project."""

import re

import yaml

from tests.harness import REPOSITORY


def install(project, example, swaps={}, connections={}, email=None):
    """Write an example's rules, with `/srv` and `/mnt` in the project, and with test servers."""
    text = (REPOSITORY / "examples" / example / "rules.yaml").read_text()
    for old, new in swaps.items():
        assert old in text, old
        text = text.replace(old, new)
    text = re.sub(r"/(srv|mnt)/", rf"{project.folder}/\1/", text)
    # Only the hosts are edited as data, so that the rules are read just as they are written.
    head, rules = re.split(r"^(?=defaults:|rules:)", text, maxsplit=1, flags=re.MULTILINE)
    hosts = yaml.safe_load(head) or {}
    for name, options in connections.items():
        hosts["connections"][name] |= options
    if email:
        hosts["settings"]["email"] |= email
    project.write_rules((yaml.safe_dump(hosts) if hosts else "") + rules)
