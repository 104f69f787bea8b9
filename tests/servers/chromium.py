"""Debian's Chromium, driven by Playwright. It has its own fonts, and can reach only loopback."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.servers import debian

_FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--no-first-run", "--disable-breakpad", "--disable-gpu", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_FONTS = """<fontconfig>
  <dir>{fonts}/usr/share/fonts</dir>
  <cachedir>{cache}</cachedir>
  <alias><family>sans</family><prefer><family>Inter</family></prefer></alias>
  <alias><family>monospace</family><prefer><family>DejaVu Sans Mono</family></prefer></alias>
</fontconfig>
"""


@contextmanager
def browser():
    root, fonts = debian.unpack("chromium"), debian.unpack("fonts-inter", "fonts-dejavu-core")
    multiarch = next(root.glob("usr/lib/*-linux-*")).relative_to(root)
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        configuration = Path(home, "fonts.conf")
        configuration.write_text(_FONTS.format(fonts=fonts, cache=debian.CACHE / "fontconfig"))
        variables = {"HOME": home, "FONTCONFIG_FILE": str(configuration), "PATH": os.defpath}
        chromium = playwright.chromium.launch(
            executable_path=root / "usr/lib/chromium/chromium",
            args=_FLAGS,
            env=variables | debian.library_path(root, multiarch / "pulseaudio"),
        )
        yield chromium
        chromium.close()
