"""The options of an Azure connection."""

import re
from typing import Annotated, ClassVar, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from filemover.backends.azure.paths import problem_in
from filemover.backends.base import Connection, Traits
from filemover.errors import LoginRefused, suggest, with_remedy
from filemover.options import SecretText, scope_of
from filemover.system.secrets import Secret, hide

_TIERS = ("hot", "cool", "cold", "archive")
_BASE64 = re.compile(r"([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


def _account(text: str) -> str:
    if not re.fullmatch(r"[a-zA-Z0-9]{3,24}", text):
        raise ValueError("give just the storage account's name, of 3 to 24 letters and digits")
    return text.lower()


def _container(text: str) -> str:
    if not re.fullmatch(r"(?=.{3,63}\Z)[a-z0-9]+(-[a-z0-9]+)*|\$(web|root|logs)", text):
        raise ValueError(
            "give just the container's name, in lower case, such as sql-backups; "
            "folders go in the rule"
        )
    return text


def _endpoint(text: str) -> str:
    url = urlsplit(text)
    if url.query or url.username is not None:
        raise ValueError("a login does not go in the URL; use key or sas")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("this is not a URL; write it like https://acme.blob.core.windows.net")
    return text.rstrip("/")


def _tier(text: str) -> str:
    if text.lower() not in _TIERS:
        raise ValueError(f"'{text}' is not a tier; {suggest(text, _TIERS)}")
    return text.capitalize()


def read_key(key: Secret) -> str:
    text = key.reveal().strip()
    if "AccountKey=" in text:
        raise LoginRefused("key is a whole connection string", "give only its AccountKey")
    if not _BASE64.fullmatch(text):
        remedy = "put it in sas" if "sig=" in text else "copy it again from the Access keys page"
        raise LoginRefused("key is not an account's key", remedy)
    return text


def read_sas(sas: Secret) -> str:
    """Return the token, bare or from a URL, a connection string or the quoted output of `az`."""
    text = sas.reveal().strip().strip("\"'").rpartition("SharedAccessSignature=")[2]
    fields = text.rpartition("?")[2].partition(";")[0].split("&")
    token = "&".join(each for each in fields if not each.startswith(("restype=", "comp=")))
    signature = re.search(r"(?:\A|&)sig=([^&]+)", token)
    if not (signature and re.fullmatch(r"[!-~]+", token)):
        raise LoginRefused("sas is not a whole SAS token", "copy it again, up to and with its sig=")
    hide(signature[1])
    hide(parse_qs(token)["sig"][0])
    return token


class AzureOptions(Connection):
    traits: ClassVar[Traits] = Traits(resumes=True, sends_parts=True)

    account: Annotated[str, AfterValidator(_account)]
    """The storage account's name."""
    container: Annotated[str, AfterValidator(_container)]
    """The container's name."""
    key: SecretText | None = None
    """One of the account's access keys. Without it or `sas`, Azure's own chain of logins is
    tried: the environment, a managed identity, and the command line's login."""
    sas: SecretText | None = None
    """A shared access signature for the account or the container."""
    endpoint_url: Annotated[str, AfterValidator(_endpoint)] | None = None
    """The account's URL, without the container. By default, the one in Azure's public cloud."""
    tier: Annotated[str, AfterValidator(_tier)] | None = None
    """The access tier of new blobs: `hot`, `cool`, `cold` or `archive`. By default, the
    account's."""
    max_connections: int = Field(default=8, ge=1, le=64)
    """How many files may move at once. A large one moves up to four blocks at a time."""

    @model_validator(mode="after")
    def _one_login(self, info: ValidationInfo) -> Self:
        if self.key and self.sas:
            raise ValueError("give either key or sas")
        if not (self.key or self.sas or self.account_url.startswith("https:")):
            raise ValueError(
                "Azure's own logins need https; change endpoint_url, or add key or sas"
            )
        try:
            if self.key and scope_of(info).needs_secrets:
                read_key(self.key)
            if self.sas and scope_of(info).needs_secrets:
                read_sas(self.sas)
        except LoginRefused as error:
            raise ValueError(with_remedy(error.cause, error.remedy)) from None
        return self

    @model_validator(mode="after")
    def _container_once(self) -> Self:
        # Azure would take the second one for a folder. An emulator's URL ends with the account.
        path = f"{urlsplit(self.account_url).path}/".removeprefix(f"/{self.account}/")
        if self.container in path.split("/"):
            raise ValueError(f"endpoint_url holds the container; end it before /{self.container}")
        return self

    def normalize(self, folder: str) -> str:
        folder = super().normalize(folder)
        if problem := problem_in(folder):
            raise ValueError(f"the folder {problem}; choose another")
        return folder

    @property
    def account_url(self) -> str:
        return self.endpoint_url or f"https://{self.account}.blob.core.windows.net"

    def address(self) -> str:
        return f"{self.account_url.lower()}/{self.container}"
