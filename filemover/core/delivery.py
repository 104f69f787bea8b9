# mypy: disable-error-code=misc
"""A delivery, and every change that it can undergo."""

from dataclasses import field, replace
from typing import Any, Literal

from filemover.core.frozen import IllegalTransition, frozen_for_mypy

Role = Literal[
    "output",  # A file for a destination.
    "checksum",  # The checksum file that follows an output.
    "marker",  # The marker that follows an output.
    "archive",  # The archive's copy of the source, or of one of its sidecars.
    "quarantine",  # The quarantine's copy of the source, or of one of its sidecars.
    "download",  # The beginning of a large source, kept in the state folder. It is never published.
]
DeliveryState = Literal[
    "staging",  # A hidden copy may exist. This delivery has not touched the final name.
    "publishing",  # The request for the final name may have been sent.
    "published",  # The store has confirmed the final name, but may not have flushed it.
    "partial",  # An `atomic: false` upload broke off, and may have left a fragment.
    "in_doubt",  # A consumer may have taken the file, and nothing shows whether it arrived.
    "delivered",  # The whole file has been at the final name, and flushed.
    "left",  # The name was taken, and nothing was written.
    "pruned",  # The file was delivered, and retention has removed it.
]
DeliveryKey = tuple[str, str, Role]
REACHED = "reached "
"""The start of a `handle` that names the recipients who have a file that others have refused."""
PERHAPS = " perhaps "
"""In such a handle, this precedes those to whom it is on its way, while others still lack it."""

_NEXT: dict[DeliveryState, set[DeliveryState]] = {
    "staging": {"staging", "publishing", "in_doubt", "delivered", "left"},
    "publishing": {"staging", "publishing", "published", "partial", "in_doubt", "delivered"},
    "published": {"staging", "publishing", "delivered"},
    "partial": {"publishing", "partial"},
    "in_doubt": {"staging", "partial", "in_doubt", "delivered"},
    "delivered": {"pruned"},
    "left": set(),
    "pruned": set(),
}


@frozen_for_mypy
class Delivery:
    """One file that a transfer puts at one target. The fields are the journal's columns."""

    transfer: int
    target: str
    """The stored id of the destination, the archive or the quarantine."""
    member: str
    """Which part of the source this is, such as a zip's member. Empty for the whole."""
    role: Role
    rule: int
    connection: str
    path: str
    """The final name."""
    token: str
    """A unique string, from which the hidden name is made."""
    in_place: bool = False
    """True under `atomic: false`, where the upload writes the final name itself."""
    state: DeliveryState = "staging"
    replaces: bool = False
    """True if a file at the final name may be overwritten."""
    replaces_stamp: str = ""
    """If set, only the file with this stamp may be overwritten."""
    handle: str = ""
    """The store's own id for the upload, such as a multipart id."""
    progress: str = ""
    """Hashes of what has been sent of a large file, so that its upload can be resumed."""
    head: str = ""
    """The length and first bytes' hash of an upload in place, by which its fragment is known."""
    size: int | None = None
    md5: str | None = None
    digest: str = ""
    """What a checksum file or manifest needs beyond size and MD5, as words like `sha256:HEX`."""
    verified: str = "none"
    """How the copy was checked, in the job log's words."""
    delivered_at: float | None = None
    ours: bool = False
    """True if filemover wrote the file and has seen no change, so retention may remove it."""
    stamp: str = ""
    """The delivered file's stamp, which spares retention from reading the file."""
    staging: str = ""
    """The staged copy's path, if `staging` chose it. Otherwise it follows from the token."""
    stored: tuple[Any, ...] | None = field(default=None, init=False, compare=False, repr=False)
    """Not a column: the values that the journal has, or None to write the row whole."""

    @property
    def key(self) -> DeliveryKey:
        return self.target, self.member, self.role

    @property
    def measures(self) -> dict[str, str]:
        return dict(word.split(":") for word in self.digest.split())

    @property
    def is_sidecar(self) -> bool:
        return self.role in ("checksum", "marker")

    @property
    def is_finished(self) -> bool:
        """True if the delivery needs no more work, and nothing about it is unknown."""
        return self.state in ("delivered", "left", "pruned")

    @property
    def has_reached_some(self) -> bool:
        """True if the row must stay, since it keeps some recipients from getting the file twice."""
        return self.handle.startswith(REACHED)

    @property
    def has_begun(self) -> bool:
        """True if the delivery has got beyond its hidden copy, for any recipient."""
        return self.state != "staging" or self.has_reached_some

    @property
    def may_have_arrived(self) -> bool:
        """True if anyone may have had any of the file from this delivery."""
        return self.has_begun and self.state != "left"

    @property
    def is_half_made(self) -> bool:
        """True for a fragment, or for mail that only some of its recipients have had."""
        return self.state == "partial" or (self.state == "staging" and self.has_reached_some)

    # Learning about the upload.

    def set_path(self, path: str) -> None:
        self.path = path

    def allow_replacing(self, only_stamp: str = "") -> None:
        self.replaces, self.replaces_stamp = True, only_stamp

    def note_content(self, size: int | None, md5: str | None) -> None:
        self.size, self.md5 = size, md5

    def note_digest(self, digest: str) -> None:
        self.digest = digest

    def note_measures(self, values: dict[str, str]) -> None:
        self.digest = " ".join(map(":".join, (self.measures | values).items()))

    def note_verified(self, method: str) -> None:
        self.verified = method

    def note_handle(self, handle: str) -> None:
        self.handle = handle

    def note_progress(self, progress: str) -> None:
        self.progress = progress

    def use_upload(self, token: str, handle: str = "", progress: str = "") -> None:
        """Switch to a new hidden copy, or to a copy that an earlier attempt began."""
        self.staging = self.staging.replace(self.token, token)
        self.token, self.handle, self.progress = token, handle, progress

    def stage_at(self, path: str) -> None:
        self.staging = path

    # Changing the state.

    def begin_publishing(self, head: str = "") -> None:
        self._enter("publishing")
        self.head = head

    def note_published(self) -> None:
        self._enter("published")

    def withdraw(self) -> None:
        """Note that nothing has reached the final name."""
        self._enter("staging")

    def break_off(self) -> None:
        """Note that the whole file has not arrived, although a fragment in place may have."""
        self._enter("partial" if self.in_place else "staging")

    def doubt(self) -> None:
        self._enter("in_doubt")

    def deliver(self, now: float, *, ours: bool, stamp: str = "") -> None:
        self._enter("delivered")
        self.delivered_at, self.ours, self.stamp, self.progress = now, ours, stamp, ""

    def deliver_unsent(self, now: float, verified: str, *, ours: bool = False) -> None:
        """Finish without an upload, because the file is already there or an operator says so."""
        self.verified = verified
        self.deliver(now, ours=ours)

    def accept(self, now: float) -> None:
        """Take an operator's word that the request in doubt has taken effect."""
        if self.has_reached_some and PERHAPS in self.handle:
            self.handle = self.handle.replace(PERHAPS, " ")
            self.withdraw()
        else:
            self.deliver_unsent(now, "operator")

    def leave(self) -> None:
        self._enter("left")

    def disown(self, *, was_removed: bool = False) -> None:
        """Note that retention has removed the file, or must never touch it."""
        self.ours = False
        if was_removed:
            self._enter("pruned")

    def _enter(self, state: DeliveryState) -> None:
        if state not in _NEXT[self.state]:
            raise IllegalTransition(f"a delivery cannot go from {self.state} to {state}")
        self.state = state

    # Making one delivery from another.

    def overwriting(self, token: str) -> "Delivery":
        """Return a new delivery that overwrites this delivery's fragment."""
        return replace(self, token=token, replaces=True, size=None, md5=None)

    def as_trial(self) -> "Delivery":
        """Return a delivery for an empty test file under the same hidden name."""
        return replace(self, member=self.token, in_place=False, staging="")

    def inherited_by(self, transfer: int, rule: int, target: str) -> "Delivery":
        """Return a copy of this delivery that belongs to another rule's transfer."""
        return replace(self, transfer=transfer, rule=rule, target=target, progress="")

    def parted_from_lead(self, companion: int, member: str) -> "Delivery":
        """Return a copy of a lead's delivery for the companion whose file it is."""
        return replace(self, transfer=companion, member=member, progress="", ours=False)

    def as_doubt(self, token: str) -> "Delivery":
        """Return a copy that is in doubt, and does not own this delivery's hidden file."""
        handle = self.handle if self.has_reached_some else ""
        return replace(self, state="in_doubt", token=token, handle=handle, staging="")

    def note_stored(self, values: tuple[Any, ...] | None) -> None:
        self.stored = values
