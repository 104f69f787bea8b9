"""The name of a marker or checksum file, which goes with another file."""

import re
from typing import Annotated

from filemover.options import Scope, from_text
from filemover.text.templates import Template

_ADVICE = 'write it like "{name}.done" or "{name}.md5"'


def _sidecar_name(text: str, scope: Scope) -> Template:
    template = scope.template(text)
    if re.fullmatch(template.pattern(re.escape), ""):
        raise ValueError(f"'{text}' has no fixed text to tell it from the files; {_ADVICE}")
    if "*" in text:
        raise ValueError(f"'{text}' must be one name, not a pattern; {_ADVICE}")
    return template


SidecarName = Annotated[Template, from_text(_sidecar_name)]
