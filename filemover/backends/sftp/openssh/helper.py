"""The program by which `ssh` asks filemover for a socket, a host key or a secret.

It passes its arguments and its standard output to filemover, which writes the answer there itself.
It imports only built-in modules, since it starts several times for each login.
"""

import _socket
import posix
import sys


def main() -> None:
    parent = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    parent.connect(b"\0" + posix.environ[b"FILEMOVER_SOCKET"])
    # If filemover has died, another user could have taken its address.
    peer = parent.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    if int.from_bytes(peer[4:8], sys.byteorder) != posix.geteuid():
        sys.exit(1)
    question = "\0".join(["?", *sys.argv[1:]]).encode(errors="replace")
    output = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, (1).to_bytes(4, sys.byteorder))
    parent.sendmsg([question], [output])
    sys.exit(0 if parent.recv(1) else 1)


if __name__ == "__main__":
    main()
