"""A shared loader of botocore's service descriptions, which needs far less memory."""

import gzip
import json
import os
from typing import Any

from botocore.loaders import JSONFileLoader, Loader


class _TrimmingFileLoader(JSONFileLoader):
    """A loader of plain dicts, without the parts that only cost memory or time."""

    def load_file(self, file_path: str) -> Any:
        for suffix, open_file in ((".json", open), (".json.gz", gzip.open)):
            if os.path.isfile(file_path + suffix):
                with open_file(file_path + suffix, "rb") as file:
                    return json.load(file, object_hook=_trim)
        return None


def _trim(described: dict[str, Any]) -> dict[str, Any]:
    if isinstance(described.get("documentation"), str):
        described["documentation"] = ""
    # No endpoint depends on these two, but botocore would resolve it anew for each object.
    if described.get("contextParam") in ({"name": "Key"}, {"name": "Prefix"}):
        del described["contextParam"]
    return described


SHARED_LOADER = Loader(file_loader=_TrimmingFileLoader())
