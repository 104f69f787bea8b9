import pytest

from filemover.config.loader import load
from filemover.config.problems import RulesError


@pytest.fixture
def read(project):
    """A function that loads rules from YAML text, or from the data that the text would give."""

    def read(rules, **options):
        project.write_rules(rules)
        return load(project.rules_file, **options)

    return read


@pytest.fixture
def refused(read, project):
    """A function that returns the rules' error lines, each from its line number on."""

    def refused(rules, **options):
        with pytest.raises(RulesError) as caught:
            read(rules, **options)
        lines = str(caught.value).splitlines()
        assert len(lines) == len(caught.value.problems)
        assert all(problem.cause and problem.remedy for problem in caught.value.problems), lines
        return [line.removeprefix(f"{project.rules_file}:") for line in lines]

    return refused
