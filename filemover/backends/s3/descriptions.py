"""Loads boto3's descriptions of services once, and in far less memory than its own loader takes."""

import gzip
import json
import os
from functools import cache
from typing import Any

from botocore.loaders import JSONFileLoader, Loader


@cache
def shared_loader() -> Loader:
    return Loader(file_loader=_LeanFileLoader())


class _LeanFileLoader(JSONFileLoader):
    """Gives plain dicts, without the manual's text."""

    def load_file(self, file_path: str) -> Any:
        for suffix, open_file in ((".json", open), (".json.gz", gzip.open)):
            if os.path.isfile(file_path + suffix):
                with open_file(file_path + suffix, "rb") as file:
                    return json.load(file, object_hook=_without_prose)
        return None


def _without_prose(described: dict[str, Any]) -> dict[str, Any]:
    if isinstance(described.get("documentation"), str):
        described["documentation"] = ""
    return described
