"""The FTP login, from connecting to a session that is ready for transfers."""

import codecs
from contextlib import suppress

from filemover.backends.ftp.position import Position, folder_in
from filemover.backends.ftp.replies import IF_FULL, Refused, says_too_many_sessions
from filemover.backends.ftp.session import Session, Unsendable
from filemover.errors import LoginRefused, MoverError, TooManySessions, Unreachable

_FACTS = {"TYPE", "SIZE", "MODIFY", "UNIX.MODE"}


def log_in(session: Session, user: str, password: str, *, implicit_tls: bool) -> None:
    try:
        _open(session, implicit_tls)
        _authenticate(session, user, password)
        _prepare(session)
    except Refused as refusal:
        session.close()
        raise _failure(refusal, f"{session} refused the session", "ask its owner why") from None
    except BaseException:
        session.close()
        raise


def _open(session: Session, implicit_tls: bool) -> None:
    session.connect()
    if implicit_tls:
        session.encrypt()
    session.await_greeting()
    if session.tls and not implicit_tls:
        try:
            session.ask("AUTH TLS")
        except Refused as refusal:
            remedy = "have it switched on, or set tls: none to send everything unencrypted"
            raise _failure(refusal, f"{session} offers no TLS", remedy) from None
        session.encrypt()


def _authenticate(session: Session, user: str, password: str) -> None:
    if not password and user == "anonymous":
        password = "anonymous@"
    try:
        reply = session.ask(f"USER {user}")
        if reply.startswith("3"):
            reply = session.ask(f"PASS {password}")
        if not reply.startswith("2"):
            raise Refused(reply)
    except Unsendable:
        raise LoginRefused(
            f"the user or password has a line break, or a character that {session.encoding} lacks",
            "correct it",
        ) from None
    except Unreachable as error:
        # With TLS 1.3, a server that refuses the client's certificate may just hang up here.
        if session.tls and not error.remedy:
            error.remedy = "if this lasts, ask whether the server wants a client_certificate"
        raise
    except Refused as refusal:
        remedy = "check user and password" + ("" if session.tls else ", and whether it needs tls")
        raise _failure(refusal, f"{session} refused the login of {user}", remedy) from None


def _prepare(session: Session) -> None:
    if session.tls:
        session.ask("PBSZ 0")
        session.ask("PROT P")
    with suppress(Refused):
        lines = session.ask("FEAT").upper().split("\n")[1:-1]
        session.features = {line.strip().partition(" ")[0] for line in lines}
        offer = next((each for each in map(str.strip, lines) if each.startswith("MLST ")), "")
        _ask_for_facts(session, offer.removeprefix("MLST ").split(";"))
    if "UTF8" in session.features:
        is_utf8 = codecs.lookup(session.encoding).name == "utf-8"
        with suppress(Refused):
            session.ask("OPTS UTF8 ON" if is_utf8 else "OPTS UTF8 OFF")
    session.ask("TYPE I")
    session.position = Position()
    with suppress(Refused):
        session.position = Position(folder_in(session.ask("PWD")))


def _ask_for_facts(session: Session, offered: list[str]) -> None:
    """Switch on the facts that listings need. The server marks those that are on with a star."""
    if not _FACTS.isdisjoint(offered):
        facts = (fact for each in offered if (fact := each.rstrip("*")) in _FACTS)
        session.ask(f"OPTS MLST {';'.join(facts).lower()};")


def _failure(refusal: Refused, cause: str, remedy: str) -> MoverError:
    cause = f"{cause}: '{refusal}'"
    if says_too_many_sessions(str(refusal)):
        return TooManySessions(cause, IF_FULL)
    # 430 is "invalid user name or password", and trying again could lock the account.
    if 400 <= refusal.code < 500 and refusal.code != 430:
        return Unreachable(cause)
    return LoginRefused(cause, remedy)
