"""Reads the members of a zip file, and says what is wrong with one that cannot be read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from filemover.errors import BadContent, NeedsOperator
from filemover.model import Chunks
from filemover.steps.base import Context
from filemover.steps.zip.ciphers import WrongPassword, decrypted
from filemover.steps.zip.directory import Archive, Damaged, Member, SharedFile
from filemover.steps.zip.methods import Unsupported, content
from filemover.system.streams import write_file

SEND_AGAIN = "have it sent again"


class Reader:
    def __init__(self, archive: Archive, password: Callable[[], bytes]) -> None:
        self.archive = archive
        self._password = password
        self._clear: SharedFile | None = None
        self._places: dict[int, tuple[int, int]] = {}
        """Where each decrypted member starts and ends in `_clear`, by its `listed_at`."""

    def decrypt_ahead(self, context: Context) -> None:
        """Spool the ZipCrypto members decrypted, since that is slow and each is read again."""
        if size := sum(member.packed_size for member in self._zipcrypto_members()):
            write_file(path := context.scratch(), self._decrypt_all(), size)
            self._clear = SharedFile(context.hold(path.open("rb", buffering=0)), self.archive.path)

    def _zipcrypto_members(self) -> Iterator[Member]:
        return (it for it in self.archive.members() if it.uses_zipcrypto and not it.is_folder)

    def _decrypt_all(self) -> Chunks:
        end = 0
        for member in self._zipcrypto_members():
            start = end
            with self._explaining(member):
                for piece in decrypted(self.archive, member, self._password()):
                    end += len(piece)
                    yield piece
            self._places[member.listed_at] = start, end

    def read(self, listed_at: int) -> Chunks:
        member = self.archive.member_at(listed_at)
        if self._clear and listed_at in self._places:
            pieces = self._clear.pieces(*self._places[listed_at])
        else:
            pieces = decrypted(
                self.archive, member, self._password() if member.is_encrypted else b""
            )
        with self._explaining(member):
            yield from content(member, pieces)

    @contextmanager
    def _explaining(self, member: Member) -> Iterator[None]:
        where = f"{member.name!r} in {self.archive.path}"
        try:
            yield
        except WrongPassword:
            raise NeedsOperator(f"wrong password for {where}", "correct unzip's password") from None
        except Unsupported as error:
            raise BadContent(
                f"{where} {error}, which is not supported", "have it packed with Deflate"
            ) from None
        except Damaged as error:
            # One wrong password in 256 passes ZipCrypto's check, and then looks just like damage.
            if member.uses_zipcrypto:
                raise NeedsOperator(
                    f"wrong password for {where}, or it is damaged",
                    f"check unzip's password; if it is right, {SEND_AGAIN}",
                ) from None
            raise BadContent(f"{where} is damaged: {error}", SEND_AGAIN) from None


@dataclass(slots=True, eq=False)
class Content:
    """Opens a member. There is one for each, so it has the member looked up and not held."""

    reader: Reader
    listed_at: int

    def __call__(self) -> Chunks:
        return self.reader.read(self.listed_at)
