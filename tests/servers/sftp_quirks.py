"""A filter between sshd and OpenSSH's sftp-server that adds the habits of other servers.

Usage: sftp_quirks.py QUIRK,QUIRK SFTP_SERVER [ARGUMENT...]
"""

import os
import struct
import subprocess
import sys
import time
from contextlib import suppress

OPEN, CLOSE, READ, WRITE, FSTAT, READDIR, RENAME, EXTENDED = 3, 4, 5, 6, 8, 12, 18, 200
OPENDIR = 11
VERSION, STATUS, HANDLE, NAME, ATTRIBUTES = 2, 101, 102, 104, 105
LSTAT, STAT = 7, 17
END, DENIED, FAILURE = 1, 3, 4


def string(data):
    return len(data).to_bytes(4) + data


def receive(stream):
    return stream.read(int.from_bytes(stream.read(4)))


def first_field(packet):
    return packet[9 : 9 + int.from_bytes(packet[5:9])]


def other_fields(packet):
    return packet[9 + len(first_field(packet)) :]


def status(request, code):
    text = b"Failure" if code == FAILURE else b"Permission denied"
    return bytes([STATUS]) + request[1:5] + code.to_bytes(4) + string(text) + string(b"")


def is_extension(request, name):
    return request[0] == EXTENDED and first_field(request).startswith(name)


def opens_for_writing(request):
    return request[0] == OPEN and other_fields(request)[3] & 2


# Each quirk gets a request and the way to the real server, and gives the reply.


def short_reads(request, forward):
    if request[0] == READ:
        request = request[:-4] + min(int.from_bytes(request[-4:]), 5000).to_bytes(4)
    return forward(request)


def rejects_one_write(request, forward):
    if request[0] == WRITE:
        offset, length = struct.unpack_from(">QI", other_fields(request))
        if offset <= 500_000 < offset + length:
            return status(request, FAILURE)
    return forward(request)


def garbles_writes(request, forward):
    return forward(request[:-1] + b"?" if request[0] == WRITE else request)


def disk_full(request, forward):
    if is_extension(request, b"statvfs"):
        reply = forward(request)
        return reply[:29] + bytes(16) + reply[45:]
    return rejects_one_write(request, forward)


def fails_on_close(request, forward):
    reply = forward(request)
    return status(request, FAILURE) if request[0] == CLOSE else reply


def fails_on_fsync(request, forward):
    return status(request, FAILURE) if is_extension(request, b"fsync") else forward(request)


def denies_fsync(request, forward):
    return status(request, DENIED) if is_extension(request, b"fsync") else forward(request)


def denies_opening_with_attributes(request, forward):
    denied = request[0] == OPEN and any(other_fields(request)[4:8])
    return status(request, DENIED) if denied else forward(request)


def denies_hidden_names(request, forward):
    return status(request, DENIED) if b"/.filemover-" in request else forward(request)


def takes_uploads_away(request, forward, uploads={}):
    """Move each closed upload to the login folder."""
    reply = forward(request)
    if opens_for_writing(request) and reply[0] == HANDLE:
        uploads[first_field(reply)] = first_field(request)
    if request[0] == CLOSE and (path := uploads.pop(first_field(request), None)):
        os.rename(path, os.path.basename(path))
    return reply


def removes_on_open(request, forward):
    reply = forward(request)
    if request[0] == OPEN and reply[0] == HANDLE and not opens_for_writing(request):
        with suppress(IsADirectoryError):
            os.unlink(first_field(request))
    return reply


def denies_absent_names(request, forward):
    reply = forward(request)
    is_missing = reply[0] == STATUS and int.from_bytes(reply[5:9]) == 2
    return status(request, DENIED) if is_missing and not opens_for_writing(request) else reply


def shows_nothing(request, forward):
    if request[0] in (LSTAT, STAT):
        return status(request, DENIED)
    return status(request, END) if request[0] == READDIR else forward(request)


def redates_on_rename(request, forward):
    reply = forward(request)
    if request[0] == RENAME:
        with suppress(FileNotFoundError):
            os.utime(other_fields(request)[4:])
    return reply


def no_extensions(request, forward):
    reply = forward(request)
    return reply[:5] if reply[0] == VERSION else reply


def rename_overwrites(request, forward):
    if request[0] == RENAME:
        extension = string(b"posix-rename@openssh.com")
        request = bytes([EXTENDED]) + request[1:5] + extension + request[5:]
    return forward(request)


def hangs_up_after_rename(request, forward):
    reply = forward(request)
    if request[0] == RENAME:
        sys.exit()
    return reply


def cuts_data_short(request, forward):
    reply = forward(request)
    return reply[:-1] if request[0] == READ else reply


def with_size(packet, start, change):
    """Change the size in the attributes at `start`."""
    size = change(int.from_bytes(packet[start + 4 : start + 12]))
    return packet[: start + 4] + size.to_bytes(8) + packet[start + 12 :]


def calls_open_files_empty(request, forward):
    reply = forward(request)
    is_about_handle = request[0] == FSTAT and reply[0] == ATTRIBUTES
    return with_size(reply, 5, lambda _: 0) if is_about_handle else reply


def lists_sizes_too_high(request, forward):
    reply = forward(request)
    if request[0] == READDIR and reply[0] == NAME:
        position = 9
        while position < len(reply):
            for _ in ("name", "line of ls"):
                position += 4 + int.from_bytes(reply[position : position + 4])
            reply = with_size(reply, position, lambda size: size + 100)
            position += 32
    return reply


def states_sizes_too_high(request, forward):
    reply = lists_sizes_too_high(request, forward)
    return with_size(reply, 5, lambda size: size + 100) if reply[0] == ATTRIBUTES else reply


def keeps_one_folder_open(request, forward, handles=[]):
    """Close the open folder when another is opened, which then gets the same handle."""
    if request[0] == OPENDIR and handles:
        forward(bytes([CLOSE]) + request[1:5] + string(handles.pop()))
    reply = forward(request)
    if request[0] == OPENDIR and reply[0] == HANDLE:
        handles.append(first_field(reply))
    if request[0] == CLOSE and first_field(request) in handles:
        handles.clear()
    return reply


def has_two_handles(request, forward, handles=set()):
    if request[0] in (OPEN, OPENDIR) and len(handles) == 2:
        return status(request, FAILURE)
    reply = forward(request)
    if reply[0] == HANDLE:
        handles.add(first_field(reply))
    if request[0] == CLOSE:
        handles.discard(first_field(request))
    return reply


def fails_second_page(request, forward, paths={}):
    """Fail where the listing of a folder called `broken` would end."""
    reply = forward(request)
    if request[0] == OPENDIR and reply[0] == HANDLE:
        paths[first_field(reply)] = first_field(request)
    is_end = request[0] == READDIR and reply[0] == STATUS
    is_broken = is_end and paths[first_field(request)].endswith(b"broken")
    return status(request, FAILURE) if is_broken else reply


def writes_only_in_order(request, forward, ends={}):
    if request[0] == OPEN:
        ends.clear()
    if request[0] == WRITE:
        offset, length = struct.unpack_from(">QI", other_fields(request))
        if offset != ends.get(first_field(request), 0):
            return status(request, FAILURE)
        ends[first_field(request)] = offset + length
    return forward(request)


def keeps_only_the_creators_writes(request, forward, created=set()):
    """Confirm every write, as a mounted store may, but keep only those of the file's creator."""
    if request[0] == WRITE and first_field(request) not in created:
        return status(request, 0)
    reply = forward(request)
    if request[0] == OPEN and other_fields(request)[3] & 8 and reply[0] == HANDLE:
        created.add(first_field(reply))
    return reply


def hangs_up_at_sixteen_mebibytes(request, forward):
    """End the one channel that gets this write, once a later write has come by another."""
    if request[0] == OPEN:
        hangs_up_at_sixteen_mebibytes.path = first_field(request)
    if request[0] == WRITE:
        offset, length = struct.unpack_from(">QI", other_fields(request))
        if offset <= 16 * 2**20 < offset + length:
            while os.path.getsize(hangs_up_at_sixteen_mebibytes.path) <= offset:
                time.sleep(0.01)
            sys.exit()
    return forward(request)


def spoils_marked_writes(request, forward):
    if request[0] == WRITE and request.endswith(b"refuse"):
        return status(request, FAILURE)
    if request[0] == WRITE and request.endswith(b"hang up"):
        sys.exit()
    return garbles_writes(request, forward) if request.endswith(b"garble") else forward(request)


def hangs_up_at_copies_and_hashes(request, forward):
    if is_extension(request, b"copy-data") or is_extension(request, b"check-file"):
        sys.exit()
    reply = forward(request)
    return reply + string(b"check-file") + string(b"md5") if reply[0] == VERSION else reply


def never_answers(request, forward):
    time.sleep(60)


def main(quirks, *command):
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def answer(request, quirks):
        if quirks:
            return globals()[quirks[0]](request, lambda request: answer(request, quirks[1:]))
        server.stdin.write(string(request))
        server.stdin.flush()
        return receive(server.stdout)

    while request := receive(sys.stdin.buffer):
        sys.stdout.buffer.write(string(answer(request, quirks.split(","))))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
