"""The steps `encrypt` and `decrypt`, with OpenPGP keys or with a shared key file."""

import re
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from filemover.model import Chunks, Finding, Item
from filemover.options import OneOrMore, ReadableFile, SecretText, Size
from filemover.steps.base import MAX_UNPACKED_SIZE, Context, Step, judging, limited
from filemover.steps.encryption import key_file, pgp
from filemover.steps.encryption.keyring import KeyFiles
from filemover.steps.encryption.keys import Role
from filemover.text import names

_SUFFIX = re.compile(r"\.(gpg|pgp|asc|enc)\Z", re.IGNORECASE)


def _not_empty(files: tuple[object, ...]) -> tuple[object, ...]:
    if not files:
        raise ValueError("the list is empty; name a key file")
    return files


_Files = Annotated[OneOrMore[ReadableFile], AfterValidator(_not_empty)]


def _require_one_kind(step: Step, signing: str) -> None:
    """Raise unless the step has OpenPGP keys, if only under `signing`, or else a shared key."""
    options = step.model_fields_set - {"match", "max_size", "suffix"}
    given = {option for option in options if getattr(step, option)}
    if given >= {"pgp", "key_file"} or not given & {"pgp", "key_file", signing}:
        raise ValueError("give either pgp, with OpenPGP keys, or key_file, with a shared key")
    if "key_file" in given and (others := sorted(given - {"key_file"})):
        raise ValueError(f"only pgp takes {' and '.join(others)}; key_file does not")


def _checked_suffix(suffix: str) -> str:
    if not re.fullmatch(r"(\.[\w-]+)*", suffix):
        raise ValueError(f"'{suffix}' is not a suffix; write one like .pgp, or \"\" for none")
    return suffix


class Encrypt(Step):
    """Encrypts the file, signs it, or both, and adds `.gpg`, `.asc` or `.enc` to its name."""

    pgp: _Files = ()
    """Files with the recipients' public keys. Each key in them can decrypt the file."""
    sign_with: ReadableFile | None = None
    """A file with the secret key to sign with. Without `pgp`, the file is signed but readable."""
    passphrase: SecretText | None = None
    """Unlocks `sign_with`."""
    armor: bool = False
    """Write text (`.asc`) instead of binary (`.gpg`)."""
    key_file: ReadableFile | None = None
    """Instead of `pgp`: a key made by `filemover keygen`."""
    suffix: Annotated[str, AfterValidator(_checked_suffix)] | None = None
    """What to add to the name in place of the usual suffix, such as `.pgp`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _require_one_kind(self, "sign_with")
        if self.passphrase and not self.sign_with:
            raise ValueError("passphrase only unlocks a signing key; add sign_with or remove it")
        return self

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        def encrypt(chunks: Chunks) -> Chunks:
            if self.key_file:
                return key_file.encrypt(chunks, self.key_file)
            name = names.split(item.path)[1]
            return pgp.encrypt(chunks, self._key_files(), context, name, armor=self.armor)

        usual = ".enc" if self.key_file else ".asc" if self.armor else ".gpg"
        suffix = usual if self.suffix is None else self.suffix
        return [item.filtered(item.path + suffix, encrypt)]

    def check(self) -> Iterable[Finding]:
        return key_file.check([self.key_file]) if self.key_file else pgp.check(self._key_files())

    def _key_files(self) -> KeyFiles:
        signers = [self.sign_with] if self.sign_with else []
        return KeyFiles({Role.RECIPIENT: self.pgp, Role.SIGNER: signers}, self.passphrase)


class Decrypt(Step):
    """Decrypts the file, and drops `.gpg`, `.pgp`, `.asc` or `.enc` from its name."""

    pgp: _Files = ()
    """Files with secret keys. The one that matches the message is used."""
    passphrase: SecretText | None = None
    """Unlocks the keys in `pgp`."""
    signed_by: _Files = ()
    """Files with public keys. The file must be signed by one, and then need not be encrypted."""
    key_file: _Files = ()
    """Keys made by `filemover keygen`, instead of `pgp`. The one that matches is used."""
    max_size: Size = MAX_UNPACKED_SIZE
    """Refuse a file that decrypts to more than this, by default 100GiB."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _require_one_kind(self, "signed_by")
        return self

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        def decrypt(chunks: Chunks) -> Chunks:
            with judging(chunks):
                if self.key_file:
                    content = key_file.decrypt(chunks, self.key_file)
                else:
                    content = pgp.decrypt(chunks, self._key_files(), context)
                yield from limited(content, self.max_size, item.path)

        bare = _SUFFIX.sub("", item.path)
        path = item.path if names.split(bare)[1] in ("", ".", "..") else bare
        return [item.filtered(path, decrypt)._replace(private=True)]

    def check(self) -> Iterable[Finding]:
        return key_file.check(self.key_file) if self.key_file else pgp.check(self._key_files())

    def _key_files(self) -> KeyFiles:
        return KeyFiles({Role.READER: self.pgp, Role.SENDER: self.signed_by}, self.passphrase)
