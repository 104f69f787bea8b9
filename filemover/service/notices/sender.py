"""Empties the outbox. The mail server and each URL have a thread, so that none delays another."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import partial

from filemover.backends.smtp.settings import Email
from filemover.channels import services
from filemover.channels.refusal import MessageRefused
from filemover.errors import LoginRefused, MoverError, TryLater, Unreachable, as_mover_error
from filemover.journal.database import JournalError
from filemover.journal.journal import Journal
from filemover.journal.outbox import NOBODY, Message, Outbox, RecipientQueue
from filemover.journal.rules import split_name
from filemover.rules.notify import Recipient
from filemover.rules.rulebook import Rulebook
from filemover.system import joblog
from filemover.text.names import printable

_MOST_SENT_SINGLY = 5
_ATTEMPTS_IN_ORDER = 3
_LONGEST_BACKOFF = 900.0
_KEPT_SECONDS = 7 * 86400.0
_EXPIRE_EVERY = 3600.0

Send = Callable[[Recipient, Message], None]


class Sender:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._outbox = Outbox(journal.database)
        self._log = joblog.Log()
        self._threads: dict[str, threading.Thread] = {}
        self._recipients: dict[str, Recipient] = {}
        self._email: Email | None = None
        self._rules_file = ""
        self._names: set[str] = set()
        self._tried: set[str] = set()
        self._expired_at = 0.0

    def use_rules(self, rulebook: Rulebook, service_names: Collection[str]) -> None:
        """Switch to new rules, and try each recipient at once, since the edit may have fixed it.

        `service_names` stand for a rule's name in the messages about the service as a whole.
        """
        self._rules_file = printable(str(rulebook.path))
        self._names = {*rulebook.rules, *service_names}
        notifies = [rule.notify for rule in rulebook.rules.values()]
        self._recipients = {to.key: to for each in notifies for to in each.success + each.failure}
        self._email = rulebook.settings.email
        self.try_all_now()

    def try_all_now(self) -> None:
        self._tried = set()

    def dispatch(self) -> None:
        """Start sending the messages that are due."""
        channels: dict[str, list[tuple[Recipient, RecipientQueue]]] = {}
        for queue in self._due_queues():
            recipient = self._recipients[queue.recipient]
            channel = "email" if recipient.is_address else queue.recipient
            if channel not in self._threads:
                channels.setdefault(channel, []).append((recipient, queue))
                self._tried.add(queue.recipient)
        for channel, queues in channels.items():
            thread = threading.Thread(target=self._work, args=(queues,), daemon=True)
            self._threads[channel] = thread
            thread.start()

    def wait(self, seconds: float) -> bool:
        """Wait up to `seconds` for the sending threads. Return True if all have ended."""
        deadline = time.monotonic() + seconds
        for thread in self._threads.values():
            thread.join(max(deadline - time.monotonic(), 0))
        return not any(thread.is_alive() for thread in self._threads.values())

    def _due_queues(self) -> Iterator[RecipientQueue]:
        now, owners = time.time(), self._journal.owners
        # Ended threads go first, so a queue is never read before its thread has released it.
        self._threads = {key: each for key, each in self._threads.items() if each.is_alive()}
        waiting = self._outbox.rule_names()
        if waiting and now - self._expired_at > _EXPIRE_EVERY:
            self._expired_at = now
            with self._journal.commit():
                if dropped := self._outbox.expire(now - _KEPT_SECONDS):
                    self._log.error("notices_dropped", count=dropped, cause="unsent for a week")
        for queue in self._outbox.queues(self._own(waiting)):
            is_free = queue.owner in (NOBODY, owners.me) or not owners.is_alive(queue.owner)
            is_due = queue.due <= now or queue.recipient not in self._tried
            if is_free and is_due and queue.recipient in self._recipients:
                yield queue

    def _own(self, rule_names: list[str]) -> list[str]:
        """Leave out other rules files' rules, for which one `${env:HOOK}` may be someone else."""
        records = self._journal.rules.all() if rule_names else []
        own = {each.name for each in records if each.rules_file == self._rules_file}
        return [it for it in rule_names if it in own or (split_name(it)[0] or it) in self._names]

    def _work(self, queues: list[tuple[Recipient, RecipientQueue]]) -> None:
        try:
            with ExitStack() as stack:
                by_mail = self._email if queues[0][0].is_address else None
                send = _MailSession(by_mail, stack).send if by_mail else services.send
                for recipient, queue in queues:
                    # Only the first round takes refused messages, so that the rounds end.
                    refused_by = time.time() if queue.due <= time.time() else math.inf
                    while self._send_some(recipient, queue, send, refused_by):
                        refused_by = 0.0
        except JournalError as error:
            self._log.error("failed", step="journal", cause=error.cause, remedy=error.remedy)

    def _send_some(
        self, recipient: Recipient, queue: RecipientQueue, send: Send, refused_by: float
    ) -> bool:
        """Send the recipient's oldest messages. Return True if there may be more to send now."""
        me = self._journal.owners.me
        with self._journal.commit():
            messages = self._outbox.take(queue, me, refused_by)
        groups, retry_at = deque(_groups(messages)), None
        while groups:
            group = groups.popleft()
            if not (error := self._attempt(recipient, group, send)):
                continue
            pause = min(2.0 ** min(group[0].attempts, 20), _LONGEST_BACKOFF)
            # Quick retries of a refused login would lock the mail account.
            due = time.time() + (_LONGEST_BACKOFF if isinstance(error, LoginRefused) else pause)
            if not isinstance(error, MessageRefused):
                retry_at = retry_at or due
                # A server that keeps answering with an error may object to this message alone.
                is_answer = isinstance(error, TryLater) and not isinstance(error, Unreachable)
                if not (is_answer and group[0].attempts >= _ATTEMPTS_IN_ORDER):
                    break
            elif len(group) > 1:
                groups.extendleft([each] for each in reversed(group))
            else:
                with self._journal.commit():
                    self._outbox.set_aside(group[0], due)
        if retry_at:
            with self._journal.commit():
                self._outbox.postpone(queue, me, retry_at)
        return bool(messages) and not retry_at

    def _attempt(self, recipient: Recipient, group: list[Message], send: Send) -> MoverError | None:
        """Send the group as one message, and log the result. Return the error, if any."""
        message = _digest(group) if len(group) > 1 else group[0]
        log = joblog.Log(split_name(message.rule_name)[0] or None)
        try:
            send(recipient, message)
        except Exception as raised:
            error = as_mover_error(raised)
            log.warning("notice_failed", to=str(recipient), cause=error.cause, remedy=error.remedy)
            return error
        with self._journal.commit():
            self._outbox.remove(group)
        log.info("notified", to=str(recipient), subject=message.subject)
        return None


def _groups(messages: list[Message]) -> list[list[Message]]:
    """Group the messages for sending. A refused message stays out of any digest."""
    fresh = [each for each in messages if not each.is_refused]
    groups = [fresh] if len(fresh) > _MOST_SENT_SINGLY else [[each] for each in fresh]
    return groups + [[each] for each in messages if each.is_refused]


class _MailSession:
    """One login for all addresses. A server that is down or refuses it is not asked again."""

    def __init__(self, settings: Email, stack: ExitStack) -> None:
        self._settings = settings
        self._stack = stack
        self._send: Callable[[str, Message], None] | None = None
        self._failure: MoverError | None = None

    def send(self, recipient: Recipient, message: Message) -> None:
        from filemover.backends.smtp.session import session
        from filemover.channels import mail

        if self._failure:
            raise self._failure
        address = recipient.reveal()
        try:
            if not self._send:
                smtp = self._stack.enter_context(session(self._settings))
                self._send = partial(mail.send, smtp, self._settings)
            self._send(address, message)
        except MoverError as error:
            if not self._send:
                self._failure = error
            elif isinstance(error, Unreachable):
                self._send = None
            raise


def _digest(messages: list[Message]) -> Message:
    """Return one message in place of many, as when many rules fail or an outage has ended."""
    alarms = sum(each.is_alarm for each in messages)
    by_urgency = sorted(messages, key=lambda each: not each.is_alarm)
    subjects = "\n".join(each.subject for each in by_urgency)
    return messages[0]._replace(
        rule_name="",
        is_alarm=bool(alarms),
        subject=f"filemover: {len(messages)} notices" + f", {alarms} of failures" * bool(alarms),
        # The subjects come first, since a chat may show only the start.
        body="\n\n\n".join([subjects, *(f"{each.subject}\n\n{each.body}" for each in messages)]),
    )
