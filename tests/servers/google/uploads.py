"""Google's resumable upload protocol."""

import re
import secrets

from tests.servers.google.messages import Reply, require

BLOCK = 256 * 1024


class Uploads:
    def __init__(self, drive, url):
        self._drive = drive
        self.url = url
        self.sessions = {}
        self.most_kept = None
        """The most bytes that are kept of each part."""

    def start(self, call):
        require(call.parameters["uploadType"] == "resumable", "The fake takes only resumable")
        file = self._drive.prepare(call, call.headers["x-upload-content-type"])
        blob = self._drive.new_blob()
        blob.touch()
        upload_id = secrets.token_hex()
        self.sessions[upload_id] = (file, blob)
        return Reply(headers={"Location": f"{self.url}upload/drive/v3/files?upload_id={upload_id}"})

    def put(self, call):
        upload_id = call.parameters["upload_id"]
        require(upload_id in self.sessions, "Not Found", 404, "notFound")
        file, blob = self.sessions[upload_id]
        if file.blob is None:
            total = self._append(call, blob)
            kept = blob.stat().st_size
            if kept != total:
                return Reply(308, headers={"Range": f"bytes=0-{kept - 1}"} if kept else {})
            self._drive.admit(file).hold(blob)
        return Reply.json({"id": file.id})

    def _append(self, call, blob):
        """Append a part, and return the total length if the request states it."""
        pattern = r"bytes (?:\*|(\d+)-(\d+))/(?:\*|(\d+))"
        found = re.fullmatch(pattern, call.headers.get("content-range", ""))
        require(found, "Failed to parse Content-Range header.")
        first, last, total = (part and int(part) for part in found.groups())
        if first is None:
            require(not call.body, "A question about the offset has no body.")
            return total
        require(first == blob.stat().st_size, "The part does not start at the upload's offset.")
        require(0 < len(call.body) == last - first + 1, "The range is not that of the body.")
        require(last + 1 == total or len(call.body) % BLOCK == 0, "Not a multiple of 256 KiB.")
        with blob.open("ab") as content:
            content.write(call.body[: self.most_kept])
        return total
