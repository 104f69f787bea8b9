"""Asks the service, on whichever host, to run a rule now."""

from filemover.app.arguments import Usage
from filemover.app.survey import Survey
from filemover.app.view import View
from filemover.journal.events import Actor
from filemover.journal.journal import Journal
from filemover.journal.run_requests import RunRequests


def request_run(view: View, journal: Journal, name: str, actor: Actor) -> None:
    """Have the rule's run begin within a second or so, or raise Usage with the reason why not."""
    rule, survey = view.rule(name), Survey(view)
    for key in ("enabled", "on_demand"):
        if not getattr(rule, key):
            raise Usage(f"the rule '{name}' has {key}: false", "change that to run it")
    if restriction := survey.restriction(name):
        raise Usage(restriction.cause)
    number = view.ids.get(name)
    home = journal.rules.homes().get(number or 0)
    if home and not any((it.name, it.state) == (home, "running") for it in survey.hosts):
        raise Usage(f"only the host {home} runs this rule, and it is not running", "start it")
    if not (number and survey.presence.anyone):
        raise Usage("filemover is not running this rule", "start the service")
    with journal.commit():
        RunRequests(journal.database).add(number)
        journal.events.add_action(actor, "run", rule=number)
