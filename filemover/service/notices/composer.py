"""Finds what one rule's recipients have yet to learn, and writes it to the outbox."""

import socket
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from filemover.core.records import Trouble
from filemover.journal.journal import Journal
from filemover.journal.notices import Notices, Subscription
from filemover.journal.outbox import Message, Outbox
from filemover.rules.notify import Notify
from filemover.service.notices import pacing, wording
from filemover.service.notices.wording import Links, Section
from filemover.text.names import printable


def service_name(subscriber: int) -> str:
    """Return what stands for the rule's name in a message about the service as a whole."""
    return f"@{subscriber}" if subscriber else ""


@dataclass
class Composer:
    """The writer of one rule's messages, or with no `name` of the rules file's messages."""

    journal: Journal
    rules_file: str
    links: Links
    rule: int
    name: str
    notify: Notify
    retries: int = 0
    for_its_group: Callable[[str], str] = str
    limited: Collection[str] = ()
    """The keys of the recipients who may not read causes, as these can quote any group's rules."""
    own_troubles: Callable[[], Iterable[Trouble]] | None = None
    """The troubles to report, if the journal does not have them under `rule`."""

    def __post_init__(self) -> None:
        self._notices = Notices(self.journal.database)

    @property
    def _record_name(self) -> str:
        """Each host renames its own record of a rule, and the record's messages with it."""
        if not self.name:
            return service_name(self.rule)
        return self.journal.rules.get(self.rule).name

    def register(self, now: float) -> None:
        """Subscribe new lists to the files that finish from `now` on. Call it in a transaction."""
        for kind in ("success", "failure"):
            if getattr(self.notify, kind):
                self._notices.register(self.rule, kind, now)
            else:
                self._notices.unregister(self.rule, kind)

    def readdress(self) -> None:
        """Pass a former recipient's messages to the new recipients. Call it in a transaction."""
        if not (self.notify.success or self.notify.failure):
            return
        outbox = Outbox(self.journal.database)
        copies: dict[tuple[str, str, float], Message] = {}
        for message in outbox.of_rule(self._record_name):
            present, earlier = _keys(self.notify, message.lists.split()), message.addressees.split()
            if message.recipient not in present and (new := present - {*earlier, *self.limited}):
                outbox.remove([message])
                addressees = " ".join(sorted(present))
                for key in new:
                    copy = message._replace(recipient=key, addressees=addressees)
                    copies[key, message.subject, message.created_at] = copy
        outbox.add(list(copies.values()))

    def pending(self, now: float, remind_after: float) -> dict[Subscription, object]:
        """Return each subscription that is owed a message, with a value that each event changes."""
        found: dict[Subscription, object] = {}
        for subscription in self._notices.subscriptions(self.rule):
            changes: list[object] = [self._notices.last_unannounced(subscription)]
            if subscription.kind == "failure":
                alerted = self._notices.alerted_troubles(self.rule)
                troubles = {each.step: each.since for each in self._troubles(alerted)}
                changes.append(self._notices.count_changes(self.rule, self.retries))
                changes.append(troubles.items() ^ alerted.items())
                if subscription.last_message and now - subscription.notified_at > remind_after:
                    failing = self._notices.still_failing(self.rule, subscription.last_message + 1)
                    changes.append(len(troubles) + failing.number)
            if any(changes):
                found[subscription] = changes
            else:
                self._notices.compact(subscription, now)
        return found

    def compose(self, subscriptions: list[Subscription], now: float, remind_after: float) -> None:
        """Add a message for each recipient to the outbox. A recipient on both lists gets one."""
        sections: dict[str, list[Section]] = {}
        lists: dict[str, list[str]] = {}
        with self.journal.commit():
            for old in subscriptions:
                if not (new := self._notices.next_message(old, now, pacing.next_pause(old, now))):
                    continue
                if new.kind == "success":
                    found = list(self._successes(new))
                else:
                    found = list(self._failures(new, now - old.notified_at > remind_after))
                for key in _keys(self.notify, [new.kind]) if found else ():
                    sections.setdefault(key, []).extend(found)
                    lists.setdefault(key, []).append(new.kind)
            messages = [self._message(key, sections[key], lists[key], now) for key in sections]
            Outbox(self.journal.database).add(messages)

    def _troubles(self, alerted: dict[str, float]) -> list[Trouble]:
        if self.own_troubles:
            return list(self.own_troubles())
        # A restart counts a scan's failures afresh, which must not look like a recovery.
        return [
            each
            for each in self.journal.rules.troubles(self.rule).values()
            if each.step != "scan" or each.failures > self.retries or each.step in alerted
        ]

    def _successes(self, subscription: Subscription) -> Iterator[Section]:
        if (files := self._notices.announce(subscription)).number:
            yield wording.successes(files, self.journal)

    def _failures(self, subscription: Subscription, remind: bool) -> Iterator[Section]:
        notices, name = self._notices, self.name
        alerted = notices.alerted_troubles(self.rule)
        troubles = self._troubles(alerted)
        notices.set_alerted_troubles(self.rule, troubles)
        for trouble in troubles:
            is_old = alerted.get(trouble.step) == trouble.since
            if remind or not is_old:
                yield wording.trouble(name, trouble, again=is_old)
        if (failed := notices.alert(subscription, self.retries)).number:
            yield wording.failures(name, failed, self.links)
        if (lost := notices.announce(subscription)).number:
            yield wording.losses(name, lost, self.journal, self.links)
        if (old := notices.still_failing(self.rule, subscription.last_message)).number and remind:
            yield wording.failures(name, old, self.links, again=True)
        cleared = sorted(alerted.keys() - {each.step for each in troubles})
        if (ended := notices.end_alerts(subscription)).number or cleared:
            yield wording.recovery(cleared, ended, len(troubles) + failed.number + old.number)

    def _message(
        self, recipient: str, sections: list[Section], lists: list[str], now: float
    ) -> Message:
        about = f"filemover {self.name}".strip()
        subject = f"{about}: {'; '.join(each.headline for each in sections)}"
        origin = printable(f"From {about} on {socket.gethostname()}, {self.rules_file}")
        is_alarm = any(each.is_alarm for each in sections)
        if link := self.links.attention() if is_alarm else self.links.rule(self.name):
            origin = f"In the console: {link}\n{origin}"
        texts = [each.text for each in sections]
        if is_alarm and recipient in self.limited:
            texts = ["The cause may concern another group; filemover status shows it."]
        body = "\n\n".join([*texts, origin])
        body = "\n".join(map(self.for_its_group, body.split("\n")))
        addressing = " ".join(lists), " ".join(sorted(_keys(self.notify, lists)))
        return Message(recipient, self._record_name, is_alarm, subject, body, now, *addressing)


def _keys(notify: Notify, lists: Iterable[str]) -> set[str]:
    return {recipient.key for kind in lists for recipient in getattr(notify, kind)}
