"""A strict fake of Drive, Sheets and Google's token service, since no real one can run locally."""

from tests.servers.google.own_drive import OwnDriveSite
from tests.servers.google.server import Server
from tests.servers.google.sites import DriveSite, SheetSite

_running = []


def open_site(kind, servers, folder):
    if kind == "own-drive":
        return servers.enter_context(OwnDriveSite())
    if not _running:
        _running.append(servers.enter_context(Server()))
        servers.callback(_running.clear)
    google = _running[0].new_google(folder)
    return SheetSite(google) if kind == "sheet" else DriveSite(google, kind == "shared-drive")
