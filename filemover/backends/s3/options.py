"""The options of an S3 connection."""

import re
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from filemover.backends.base import Connection, Traits
from filemover.errors import suggest
from filemover.options import SecretText

_AMAZON_CLASSES = (
    *("standard", "standard_ia", "onezone_ia", "intelligent_tiering"),
    *("glacier_ir", "glacier", "deep_archive", "reduced_redundancy"),
)
_ENCRYPTIONS = {
    **dict.fromkeys(("aes256", "sses3"), "AES256"),
    **dict.fromkeys(("aws:kms", "kms", "ssekms"), "aws:kms"),
    **dict.fromkeys(("aws:kms:dsse", "dssekms"), "aws:kms:dsse"),
}


def _bucket(text: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,255}", text, re.ASCII):
        raise ValueError("give just the bucket's name, such as acme-lake; folders go in the rule")
    if text.endswith("--x-s3"):
        raise ValueError("a directory bucket cannot check an MD5; use a general purpose bucket")
    return text


def _region(text: str) -> str:
    if not re.fullmatch(r"[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*", text):
        raise ValueError(f"'{text}' is not a region; write it like eu-west-1")
    return text


def _endpoint(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or url.query:
        raise ValueError("this is not a server's URL; write it like https://s3.example.com")
    if url.username is not None:
        raise ValueError("a login does not go in the URL; use access_key and secret_key")
    return text.rstrip("/")


def _storage_class(text: str) -> str:
    return text.upper() if text.lower() in _AMAZON_CLASSES else text


def _acl(value: object) -> object:
    return value.lower().replace("_", "-") if isinstance(value, str) else value


def _encryption(value: object) -> object:
    """Return an algorithm as S3 spells it, if `value` is any of its usual names."""
    return (
        _ENCRYPTIONS.get(value.lower().replace("-", ""), value) if isinstance(value, str) else value
    )


Acl = Literal[
    "private",
    "bucket-owner-full-control",
    "bucket-owner-read",
    "authenticated-read",
    "aws-exec-read",
    "public-read",
    "public-read-write",
]
Encryption = Literal["AES256", "aws:kms", "aws:kms:dsse"]


class S3Options(Connection):
    traits: ClassVar[Traits] = Traits(resumes=True, sends_parts=True)

    bucket: Annotated[str, AfterValidator(_bucket)]
    """The bucket's name."""
    region: Annotated[str, AfterValidator(_region)] | None = None
    """The bucket's region. By default, the one in the AWS environment or profile."""
    endpoint_url: Annotated[str, AfterValidator(_endpoint)] | None = None
    """The URL of a store other than Amazon's."""
    access_key: SecretText | None = None
    """An access key ID. Without it or `profile`, keys are found as the AWS tools find them."""
    secret_key: SecretText | None = None
    """The secret that belongs to `access_key`."""
    profile: str | None = Field(default=None, min_length=1)
    """A profile in the AWS configuration files of filemover's user."""
    storage_class: Annotated[str, AfterValidator(_storage_class)] | None = None
    """The class of new objects, such as STANDARD_IA. By default, the store's own."""
    kms_key: str | None = Field(default=None, min_length=1)
    """The ID, alias or ARN of the KMS key that encrypts new objects. By default, the bucket's."""
    encryption: Annotated[Encryption, BeforeValidator(_encryption)] | None = None
    """The encryption to ask for with each new object, if the bucket's policy demands that."""
    acl: Annotated[Acl, BeforeValidator(_acl)] | None = None
    """The canned ACL of new objects. Another account's bucket may demand
    `bucket-owner-full-control`."""
    requester_pays: bool = False
    """Agree to be billed for the requests to a bucket that its owner has set up so."""
    max_connections: int = Field(default=8, ge=1, le=64)
    """How many files may move at once. A large one sends up to four parts at a time."""

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        if (self.access_key is None) != (self.secret_key is None):
            raise ValueError("access_key and secret_key go together; give both or neither")
        if self.access_key and self.profile:
            raise ValueError("give either a profile or access_key and secret_key")
        return self

    @model_validator(mode="after")
    def _known_class(self) -> Self:
        # Other stores have classes of their own.
        name = self.storage_class
        if name is not None and not self.endpoint_url and name.lower() not in _AMAZON_CLASSES:
            raise ValueError(f"'{name}' is not a storage_class; {suggest(name, _AMAZON_CLASSES)}")
        return self

    @model_validator(mode="after")
    def _one_encryption(self) -> Self:
        if self.kms_key and self.encryption == "AES256":
            raise ValueError("with encryption: AES256 no kms_key is used; remove one of the two")
        return self

    def address(self) -> str:
        if self.endpoint_url is None:
            return f"s3://{self.bucket}"
        return f"{self.endpoint_url.lower()}/{self.bucket}"

    def account_options(self) -> object:
        # Outside AWS, each tenant may have a bucket of the same name.
        return self.endpoint_url and (self.access_key, self.profile)
