"""`filemover user`, `token` and `console`."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from getpass import getpass
from pathlib import Path
from typing import Annotated

import typer

from filemover.app.accounts import AccountDetails, Accounts, list_accounts, new_account
from filemover.app.arguments import Usage
from filemover.app.logins import LINK_SECONDS, make_link, revoke_links
from filemover.app.view import open_view, plain_time
from filemover.cli.actor import ReasonOption, shell_actor
from filemover.cli.context import become_owner
from filemover.cli.options import JsonOption, RulesOption, read_rules
from filemover.cli.terminal import aligned, print_json, say
from filemover.cli.usage_errors import Command
from filemover.config.loader import find_rules_file
from filemover.journal.accounts import AccountKind, Role
from filemover.journal.events import Actor
from filemover.journal.journal import Journal
from filemover.rules.console import Console
from filemover.rules.rulebook import Rulebook
from filemover.text.units import parse_duration
from filemover.text.words import counted

_LONGEST_INPUT = 4096

Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]
RoleOption = Annotated[
    Role, typer.Option(help="A viewer only looks. An operator also acts.", show_default=False)
]
GroupOption = Annotated[
    list[str] | None,
    typer.Option("--group", metavar="NAME", help="Only this group of rules. Repeatable."),
]
StdinOption = Annotated[
    bool, typer.Option("--password-stdin", help="Read the password from standard input.")
]

user = typer.Typer(help="Add, list and remove the console's users.", no_args_is_help=True)
token = typer.Typer(help="Add, list and remove the API's tokens.", no_args_is_help=True)


@user.command("add", cls=Command)
def add_user(
    name: Name,
    role: RoleOption,
    group: GroupOption = None,
    password_stdin: StdinOption = False,
    no_password: Annotated[
        bool, typer.Option("--no-password", help="Only a proxy logs this user in, by user_header.")
    ] = False,
    reason: ReasonOption = "",
    rules: RulesOption = None,
) -> None:
    """Add a user of the console, and ask for the password.

    Example: filemover user add finance --role viewer --group payments
    """
    if no_password and password_stdin:
        raise Usage("--no-password does not go with --password-stdin", "leave out one of them")
    rulebook = read_rules(rules, needs_secrets=False)
    account = new_account(rulebook, name, role, group or ())
    with _accounts(rulebook, reason) as accounts:
        accounts.require_free("user", account.name)
        accounts.add_user(account, None if no_password else _read_password(password_stdin))
    say(f"Added {account.name}: {account.rights}.")


@user.command("password", cls=Command)
def change_password(
    name: Name,
    password_stdin: StdinOption = False,
    reason: ReasonOption = "",
    rules: RulesOption = None,
) -> None:
    """Give a user a new password, and end that user's sessions.

    Example: filemover user password finance
    """
    with _accounts(read_rules(rules, needs_secrets=False), reason) as accounts:
        name = accounts.existing("user", name).name
        accounts.set_password(name, _read_password(password_stdin))
    say(f"Changed the password of {name}, whose sessions have ended.")


@user.command("remove", cls=Command)
def remove_user(name: Name, reason: ReasonOption = "", rules: RulesOption = None) -> None:
    """Remove a user, and end that user's sessions.

    Example: filemover user remove finance
    """
    _remove("user", name, reason, rules)


@user.command("list", cls=Command)
def list_users(rules: RulesOption = None, as_json: JsonOption = False) -> None:
    """Show each user's role and groups.

    Example: filemover user list --json
    """
    _list("user", rules, as_json)


@token.command("add", cls=Command)
def add_token(
    name: Name,
    role: RoleOption,
    group: GroupOption = None,
    expires: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Let it end after a time such as 90d.")
    ] = None,
    reason: ReasonOption = "",
    rules: RulesOption = None,
) -> None:
    """Add a token for the API, and print it once, as the last word.

    Example: filemover token add scheduler --role operator --expires 90d
    """
    try:
        lifetime = None if expires is None else parse_duration(expires)
    except ValueError as error:
        raise Usage(f"--expires: {error}") from None
    if lifetime == 0:
        raise Usage("--expires: the token would expire at once; leave it out for one that lasts")
    rulebook = read_rules(rules, needs_secrets=False)
    account = new_account(rulebook, name, role, group or (), lifetime)
    with _accounts(rulebook, reason) as accounts:
        secret = accounts.add_token(account)
    print(f"Added {account.name}: {account.rights}. The token is shown only now: {secret}")


@token.command("remove", cls=Command)
def remove_token(name: Name, reason: ReasonOption = "", rules: RulesOption = None) -> None:
    """Remove a token, which stops working at once.

    Example: filemover token remove scheduler
    """
    _remove("token", name, reason, rules)


@token.command("list", cls=Command)
def list_tokens(rules: RulesOption = None, as_json: JsonOption = False) -> None:
    """Show each token's role, groups and end.

    Example: filemover token list --json
    """
    _list("token", rules, as_json)


def console(
    revoke: Annotated[
        bool, typer.Option("--revoke", help="End all links and their sessions, and print none.")
    ] = False,
    reason: ReasonOption = "",
    rules: RulesOption = None,
) -> None:
    """Print a link that logs in to the console once, as an operator of all rules.

    It is for someone who may write the journal, and needs no user or password.

    Example: filemover console --rules rules.example.yaml
    """
    rulebook, actor = read_rules(rules, needs_secrets=False), shell_actor(reason)
    if revoke:
        with _open_journal(rulebook) as journal:
            say(f"Ended {counted(revoke_links(journal, actor), 'link')}, used or unused.")
    elif settings := rulebook.settings.console:
        with _open_journal(rulebook) as journal:
            show_link(journal, settings, actor)
    else:
        raise Usage("the rules file has no console", "set settings.console to 127.0.0.1:8400")


def show_link(journal: Journal, settings: Console, actor: Actor) -> None:
    link = make_link(journal, settings.url, actor)
    print(f"This link logs in to the console once, within {LINK_SECONDS // 60} minutes: {link}")


def _remove(kind: AccountKind, name: str, reason: str, rules: Path | None) -> None:
    with _accounts(read_rules(rules, needs_secrets=False), reason) as accounts:
        accounts.remove(kind, name)
    say(f"Removed the {kind} {name}.")


def _list(kind: AccountKind, rules: Path | None, as_json: bool) -> None:
    with open_view(find_rules_file(rules)) as view:
        accounts = list_accounts(view, kind)
    if as_json:
        print_json([each._asdict() for each in accounts])
    elif accounts:
        _show(accounts)
    else:
        say(f"There is no {kind}; add one with filemover {kind} add NAME --role viewer.")


def _show(accounts: list[AccountDetails]) -> None:
    rows = [["NAME", "ROLE", "GROUPS", "ADDED", "EXPIRES"]]
    for name, role, groups, added, end in accounts:
        rows.append([name, role, ", ".join(groups) or "all", plain_time(added), plain_time(end)])
    has_end = any(each.expires_at for each in accounts)
    for number, line in enumerate(aligned([row if has_end else row[:-1] for row in rows])):
        say(line, bold=number == 0)


def _read_password(from_stdin: bool) -> str:
    if from_stdin:
        text = sys.stdin.buffer.read(_LONGEST_INPUT).decode("utf-8-sig", "surrogateescape")
        return text.rstrip("\r\n")
    if not sys.stdin.isatty():
        raise Usage("there is no terminal on which to ask for the password", "add --password-stdin")
    password = getpass("Password: ")
    if password != getpass("The same again: "):
        raise Usage("the two passwords differ", "try again")
    return password


@contextmanager
def _accounts(rulebook: Rulebook, reason: str) -> Iterator[Accounts]:
    actor = shell_actor(reason)
    with _open_journal(rulebook) as journal:
        yield Accounts(journal, actor)


def _open_journal(rulebook: Rulebook) -> closing[Journal]:
    """Open the journal without an engine, which would count as the first run of each rule."""
    become_owner(rulebook.state_dir)
    settings = rulebook.settings
    return closing(Journal(rulebook.state_dir, settings.database, settings.shared_folders))
