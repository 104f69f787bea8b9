from tests.servers.site import FolderSite


def open_site(kind, servers, folder):
    return FolderSite(folder)
