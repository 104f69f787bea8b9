"""The methods of Drive's `files` collection."""

import io
import secrets
import zipfile

from tests.servers.google.accounts import ROBOT
from tests.servers.google.files import FOLDER, NATIVE, File, new_id
from tests.servers.google.messages import Reply, require
from tests.servers.google.query import parse_query

EXPORT_LIMIT = 10_000_000
_OFFICE = "application/vnd.openxmlformats-officedocument."
_XLSX = _OFFICE + "spreadsheetml.sheet"
_EXPORTS = {
    "document": {_OFFICE + "wordprocessingml.document", "text/plain", "application/pdf"},
    "spreadsheet": {_XLSX, "text/csv", "application/pdf"},
    "presentation": {_OFFICE + "presentationml.presentation", "text/plain", "application/pdf"},
    "drawing": {"image/png", "image/svg+xml", "application/pdf"},
}


class Drive:
    def __init__(self, folder):
        self._folder = folder
        self._generated = set()
        self.files = {}
        self.page_tokens = {}
        self.page_size = 100
        self.empty_pages = False
        """True if an empty page comes before each other page."""
        self.incomplete = False
        self.lagging = False
        """True if files that are made or renamed through the API stay out of listings."""

    def add(self, name, parent, content=None, **attributes):
        file = File(name, parent, **attributes)
        file.touch()
        if content is not None:
            self.write(file, content)
        self.files[file.id] = file
        return file

    def write(self, file, content):
        blob = self.new_blob()
        blob.write_bytes(content)
        file.hold(blob)

    def new_blob(self):
        return self._folder / secrets.token_hex(8)

    def children(self, folder):
        return [file for file in self.files.values() if file.parent is folder and not file.trashed]

    def find(self, call, file_id, shared_drives=False):
        file = self.files.get(file_id)
        shared_drives = shared_drives or call.parameters.get("supportsAllDrives")
        visible = file and file.shows_to(call.user) and (shared_drives or not file.drive)
        require(visible and _has_key(call, file), f"File not found: {file_id}.", 404, "notFound")
        return file

    def generateIds(self, call):
        ids = [new_id() for _ in range(call.parameters.get("count", 10))]
        self._generated.update(ids)
        return {"ids": ids}

    def get(self, call):
        file = self.find(call, call.parameters["fileId"])
        if call.parameters.get("alt") != "media":
            return file.resource(call.user)
        require(not file.mime_type.startswith(NATIVE), "Use Export", 403, "fileNotDownloadable")
        content = file.content
        if span := call.headers.get("range"):
            start = int(span.removeprefix("bytes=").removesuffix("-"))
            require(start < len(content), "Request range not satisfiable", 416)
            headers = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
            return Reply(206, content[start:], headers)
        return Reply(body=content)

    def export(self, call):
        file = self.find(call, call.parameters["fileId"], shared_drives=True)
        offered = _EXPORTS.get(file.mime_type.removeprefix(NATIVE))
        require(offered, "Export only supports Docs Editors files.", 403, "fileNotExportable")
        require(call.parameters["mimeType"] in offered, "The conversion is not supported.")
        content = file.content if file.blob else _zipped(file.tabs)
        if file.exports_vary:
            content = content + secrets.token_hex().encode()
        message = "This file is too large to be exported."
        require(len(content) <= EXPORT_LIMIT, message, 403, "exportSizeLimitExceeded")
        return Reply(body=content, headers={"Content-Type": call.parameters["mimeType"]})

    def list(self, call):
        asked = call.parameters
        query = {key: value for key, value in asked.items() if key != "pageToken"}
        if "pageToken" in asked:
            its_query, found, was_empty = self.page_tokens.get(asked["pageToken"], [None] * 3)
            require(its_query == query, "Invalid Value: pageToken")
        else:
            found, was_empty = self._search(call), False
        size = min(asked.get("pageSize", 100), self.page_size)
        size = 0 if self.empty_pages and not was_empty else size
        files = [file.resource(call.user) for file in found[:size]]
        page = {"files": files, "incompleteSearch": self.incomplete}
        if found[size:]:
            page["nextPageToken"] = token = secrets.token_urlsafe()
            self.page_tokens[token] = (query, found[size:], size == 0)
        return page

    def _search(self, call):
        asked, drive = call.parameters, None
        require((asked.get("corpora") == "drive") == ("driveId" in asked), "driveId", 403)
        if "driveId" in asked:
            require(asked.get("includeItemsFromAllDrives"), "includeItemsFromAllDrives", 403)
            drive = self.files[asked["driveId"]]
            is_member = drive.allows(call.user, "reader")
            require(is_member, "Membership is required.", 403, "teamDriveMembershipRequired")
        matches = parse_query(asked["q"])
        found = (file for file in reversed(self.files.values()) if matches(file) and file.listed)
        found = (file for file in found if file.shows_to(call.user) and _has_key(call, file.parent))
        # Without a drive, the search covers My Drive and what was shared with the user directly.
        return [file for file in found if _drive_of_member(file, call.user) is drive]

    def create(self, call):
        require(call.body.get("mimeType") == FOLDER, "The fake takes content only as resumable")
        file = self.prepare(call, FOLDER)
        file.touch()
        return self.admit(file).resource(call.user)

    def copy(self, call):
        source = self.find(call, call.parameters["fileId"])
        require(not source.mime_type.startswith(NATIVE), "A document takes no generated ID")
        file = self.prepare(call, source.mime_type)
        file.properties = dict(source.properties)
        self.write(file, source.content)
        return self.admit(file).resource(call.user)

    def prepare(self, call, mime_type):
        """Return the file that `call` asks for, if it may be made."""
        body = call.body
        _require_writable(body, {"id", "name", "mimeType", "parents", "modifiedTime"})
        require(len(body["parents"]) == 1, "One parent", 403, "cannotAddParent")
        parent = self.find(call, body["parents"][0])
        _require_capability(call, parent, "canAddChildren")
        require("id" not in body or body["id"] in self._generated, "The file ID is not usable.")
        file = File(body["name"], parent, mime_type, body.get("id") or new_id(), call.user)
        file.given_time = body.get("modifiedTime", "")
        self._require_unused(file)
        return file

    def admit(self, file):
        self._require_unused(file)
        has_room = file.owner != ROBOT or file.drive or file.mime_type == FOLDER
        require(has_room, "Service Accounts do not have storage.", 403, "storageQuotaExceeded")
        file.listed = not self.lagging
        self.files[file.id] = file
        return file

    def _require_unused(self, file):
        require(file.id not in self.files, "A file already exists with that ID.", 409, "duplicate")

    def update(self, call):
        file, body = self.find(call, call.parameters["fileId"]), call.body
        _require_writable(body, {"name", "trashed", "appProperties", "modifiedTime"})
        _require_capability(call, file, "canTrash" if "trashed" in body else "canRename")
        properties = file.properties | body.get("appProperties", {})
        fit = all(len((key + value).encode()) <= 124 for key, value in properties.items())
        require(fit and len(properties) <= 30, "Too much", 403, "propertyLengthLimitExceeded")
        file.properties, file.trashed = properties, body.get("trashed", file.trashed)
        if "name" in body:
            file.name, file.listed = body["name"], not self.lagging
            file.touch()
        file.modified = body.get("modifiedTime", file.modified)
        return file.resource(call.user)

    def delete(self, call):
        file = self.find(call, call.parameters["fileId"])
        _require_capability(call, file, "canDelete")
        self.files = {key: each for key, each in self.files.items() if file not in each.lineage}
        return Reply(204)


def _has_key(call, file):
    keys = call.headers.get("x-goog-drive-resource-keys", "").split(",")
    return not (file and file.resource_key) or f"{file.id}/{file.resource_key}" in keys


def _drive_of_member(file, user):
    return file.drive if file.drive and file.drive.allows(user, "reader") else None


def _require_writable(body, fields):
    require(body.keys() <= fields, "Some fields are not writable.", 403, "fieldNotWritable")


def _require_capability(call, file, capability):
    message = "The user does not have sufficient permissions for this file."
    require(file.capabilities(call.user)[capability], message, 403, "insufficientFilePermissions")


def _zipped(tabs):
    """Return a stand-in for an xlsx file, whose dates and comment differ each time."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.comment = secrets.token_hex().encode()
        for title, rows in tabs.items():
            date = (2000 + secrets.randbelow(30), 1, 1, 0, 0, 0)
            archive.writestr(zipfile.ZipInfo(title, date), repr(rows), zipfile.ZIP_DEFLATED)
    return content.getvalue()
