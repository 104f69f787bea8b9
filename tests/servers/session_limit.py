"""A firewall on loopback that lets only so many connections through, which sshd cannot do."""

import select
import socket
import threading
from contextlib import suppress


class SessionLimit:
    """A relay to `target_port`, for a `with` block. It hangs up on connections past the limit."""

    def __init__(self, target_port, limit):
        self._target = ("127.0.0.1", target_port)
        self._free = threading.Semaphore(limit)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.refused = 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self._free.acquire(blocking=False):
                    threading.Thread(target=self._relay, args=(near,), daemon=True).start()
                else:
                    self.refused += 1
                    near.close()

    def _relay(self, near):
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(2**16)):
                    break
                (far if source is near else near).sendall(data)
        self._free.release()
