"""The checks for the usual mistakes in setting up Drive."""

from collections.abc import Iterator

from filemover.backends.drive.node import Node
from filemover.backends.drive.tree import Tree
from filemover.backends.google.session import Session
from filemover.model import Finding
from filemover.text import names


def removal_remedy(node: Node, account: str) -> str:
    if node.drive:
        return f"make {account} a Content manager of the shared drive"
    return "in My Drive only a file's owner can, so use a shared drive or act as the owner"


def diagnose(
    session: Session, tree: Tree, path: str, *, writes: bool, removes: bool
) -> Iterator[Finding]:
    tree.check_top()
    # A folder that does not exist yet will inherit the permissions of its nearest ancestor.
    nearest = path
    while not (folders := tree.folders(nearest)):
        nearest = names.split(nearest)[0]
    folder, account = folders[0], session.account
    if len(folders) > 1:
        yield Finding(
            f"{len(folders)} folders are called '{nearest}'; all are read, and the oldest is "
            "written to",
            is_error=False,
        )
    if writes and "canAddChildren" not in folder.capabilities:
        role = "a Content manager" if folder.drive else "an Editor"
        yield Finding(f"{account} may not add files to '{folder.name}'; make it {role}")
    if writes and session.has_no_storage and not folder.drive:
        yield Finding(
            f"{account} is a service account and has no storage, so it cannot upload to "
            f"'{folder.name}' in someone's My Drive; use a shared drive, or set impersonate"
        )
    if folder.drive:
        may_remove = "canTrashChildren" in folder.capabilities
    else:
        files = (node for node in tree.children(tree.folders(path)) if node.has_content)
        may_remove = not removes or (
            not session.has_no_storage and all("canTrash" in node.capabilities for node in files)
        )
    remedy = removal_remedy(folder, account)
    if removes and not may_remove:
        yield Finding(f"{account} may not remove files from '{folder.name}'; {remedy}")
    elif writes and not may_remove and "canAddChildren" in folder.capabilities:
        yield Finding(
            f"{account} can neither replace files in '{folder.name}' nor clear away a failed "
            f"upload; {remedy}",
            is_error=False,
        )
