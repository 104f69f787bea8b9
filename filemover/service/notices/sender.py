"""Empties the outbox. The mail server and each URL have a thread, so that none holds another."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from filemover.channels import services
from filemover.channels.refusal import LetterRefused
from filemover.errors import MoverError, TryLater, Unreachable, as_mover_error
from filemover.journal.database import JournalError
from filemover.journal.journal import Journal
from filemover.journal.outbox import NOBODY, Letter, Outbox, Pile
from filemover.rules.email import Email
from filemover.rules.notify import Recipient
from filemover.rules.rulebook import Rulebook
from filemover.system import joblog

_MOST_SENT_SINGLY = 5
_ATTEMPTS_IN_ORDER = 3
_LONGEST_BACKOFF = 900.0
_KEPT_SECONDS = 7 * 86400.0
_EXPIRE_EVERY = 3600.0

Send = Callable[[Recipient, Letter], None]


class Sender:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._outbox = Outbox(journal.database)
        self._log = joblog.Log()
        self._threads: dict[str, threading.Thread] = {}
        self._recipients: dict[str, Recipient] = {}
        self._email: Email | None = None
        self._tried: set[str] = set()
        self._expired_at = 0.0

    def follow(self, rulebook: Rulebook) -> None:
        """New rules may have mended what was wrong, so each recipient is tried at once."""
        notifies = [rule.notify for rule in rulebook.rules.values()]
        self._recipients = {to.key: to for each in notifies for to in each.success + each.failure}
        self._email = rulebook.settings.email
        self.try_all_now()

    def try_all_now(self) -> None:
        self._tried = set()

    def dispatch(self) -> None:
        """Start sending what is due."""
        lanes: dict[str, list[tuple[Recipient, Pile]]] = {}
        for pile in self._due_piles():
            recipient = self._recipients[pile.recipient]
            lane = "email" if recipient.is_address else pile.recipient
            if lane not in self._threads:
                lanes.setdefault(lane, []).append((recipient, pile))
                self._tried.add(pile.recipient)
        for lane, piles in lanes.items():
            self._threads[lane] = threading.Thread(target=self._work, args=(piles,), daemon=True)
            self._threads[lane].start()

    def wait(self, seconds: float) -> bool:
        """Whether all that was started has ended by then."""
        deadline = time.monotonic() + seconds
        for thread in self._threads.values():
            thread.join(max(deadline - time.monotonic(), 0))
        return not any(thread.is_alive() for thread in self._threads.values())

    def _due_piles(self) -> Iterator[Pile]:
        now, owners = time.time(), self._journal.owners
        # First, so that a pile is never read before its last thread has put it back.
        self._threads = {lane: each for lane, each in self._threads.items() if each.is_alive()}
        piles = self._outbox.piles()
        if piles and now - self._expired_at > _EXPIRE_EVERY:
            self._expired_at = now
            with self._journal.commit():
                if dropped := self._outbox.expire(now - _KEPT_SECONDS):
                    self._log.error("notices_dropped", count=dropped, cause="unsent for a week")
        for pile in piles:
            is_free = pile.owner in (NOBODY, owners.me) or not owners.is_alive(pile.owner)
            is_due = pile.due <= now or pile.recipient not in self._tried
            if is_free and is_due and pile.recipient in self._recipients:
                yield pile

    def _work(self, piles: list[tuple[Recipient, Pile]]) -> None:
        try:
            with ExitStack() as stack:
                by_mail = self._email if piles[0][0].is_address else None
                send = _Postman(by_mail, stack).send if by_mail else services.send
                for recipient, pile in piles:
                    # Only the first round takes refused letters, or the rounds would never end.
                    refused_by = time.time() if pile.due <= time.time() else math.inf
                    while self._send_some(recipient, pile, partial(send, recipient), refused_by):
                        refused_by = 0.0
        except JournalError as error:
            self._log.error("failed", step="journal", cause=error.cause, remedy=error.remedy)

    def _send_some(
        self, recipient: Recipient, pile: Pile, send: Callable[[Letter], None], refused_by: float
    ) -> bool:
        """Send the recipient's oldest letters. Return True if there may be more to send now."""
        me = self._journal.owners.me
        with self._journal.commit():
            letters = self._outbox.take(pile, me, refused_by)
        bundles, retry_at = deque(_bundles(letters)), None
        while bundles:
            bundle = bundles.popleft()
            if not (error := self._attempt(recipient, bundle, send)):
                continue
            due = time.time() + min(2.0 ** min(bundle[0].attempts, 20), _LONGEST_BACKOFF)
            if not isinstance(error, LetterRefused):
                retry_at = retry_at or due
                # A server that keeps answering with an error may object to this letter alone.
                is_answer = isinstance(error, TryLater) and not isinstance(error, Unreachable)
                if not (is_answer and bundle[0].attempts >= _ATTEMPTS_IN_ORDER):
                    break
            elif len(bundle) > 1:
                bundles.extendleft([each] for each in reversed(bundle))
            else:
                with self._journal.commit():
                    self._outbox.set_aside(bundle[0], due)
        if retry_at:
            with self._journal.commit():
                self._outbox.postpone(pile.recipient, me, retry_at)
        return bool(letters) and not retry_at

    def _attempt(
        self, recipient: Recipient, bundle: list[Letter], send: Callable[[Letter], None]
    ) -> MoverError | None:
        """Send these as one message, and log the result. Return the error, if any."""
        letter = _digest(bundle) if len(bundle) > 1 else bundle[0]
        log = joblog.Log(letter.rule_name) if letter.rule_name else self._log
        try:
            send(letter)
        except Exception as raised:
            error = as_mover_error(raised)
            log.warning("notice_failed", to=str(recipient), cause=error.cause, remedy=error.remedy)
            return error
        with self._journal.commit():
            self._outbox.remove(bundle)
        log.info("notified", to=str(recipient), subject=letter.subject)
        return None


def _bundles(letters: list[Letter]) -> list[list[Letter]]:
    """Group the letters into messages. One that was refused never spoils a digest."""
    fresh = [each for each in letters if not each.is_refused]
    bundles = [fresh] if len(fresh) > _MOST_SENT_SINGLY else [[each] for each in fresh]
    return bundles + [[each] for each in letters if each.is_refused]


class _Postman:
    """One login for all addresses. If the server is down or refuses it, it is not asked again."""

    def __init__(self, settings: Email, stack: ExitStack) -> None:
        self._settings = settings
        self._stack = stack
        self._send: Callable[[str, Letter], None] | None = None
        self._failure: MoverError | None = None

    def send(self, recipient: Recipient, letter: Letter) -> None:
        from filemover.channels import mail

        if self._failure:
            raise self._failure
        address = recipient.reveal()
        try:
            if not self._send:
                smtp = self._stack.enter_context(mail.session(self._settings))
                self._send = partial(mail.send, smtp, self._settings)
            self._send(address, letter)
        except MoverError as error:
            if not self._send:
                self._failure = error
            elif isinstance(error, Unreachable):
                self._send = None
            raise


def _digest(letters: list[Letter]) -> Letter:
    """Many rules that fail at once, or a backlog after an outage, make one message."""
    alarms = sum(each.is_alarm for each in letters)
    by_urgency = sorted(letters, key=lambda each: not each.is_alarm)
    subjects = "\n".join(each.subject for each in by_urgency)
    return letters[0]._replace(
        rule_name="",
        is_alarm=bool(alarms),
        subject=f"filemover: {len(letters)} notices" + f", {alarms} of failures" * bool(alarms),
        # The subjects come first, since a chat may show only the start.
        body="\n\n\n".join([subjects, *(f"{each.subject}\n\n{each.body}" for each in letters)]),
    )
