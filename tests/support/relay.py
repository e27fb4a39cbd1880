"""A broker behind a TCP relay. Cutting that is an outage, and takes no seconds to undo."""

import socket
import threading
from contextlib import suppress

from tests.support.secure_kafka import SecureCluster


class RelayedCluster(SecureCluster):
    """One broker. Only a client that was given `relay_address` notices `down`."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.relay_address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._is_up, self._open = True, set()
        super().__init__(listeners={"RELAYED": "PLAINTEXT"})
        threading.Thread(target=self._accept, daemon=True).start()

    def properties(self, node):
        found = super().properties(node)
        advertised = found["listeners"].replace(self.servers("RELAYED"), self.relay_address)
        return found | {"advertised.listeners": advertised}

    def down(self):
        self._is_up = False
        for each in self._open.copy():
            _hang_up(each)

    def up(self):
        self._is_up = True

    def close(self):
        self.down()
        _hang_up(self._listener)
        self._listener.close()
        super().close()

    def _accept(self):
        host, port = self.servers("RELAYED").split(":")
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                pair = near, socket.create_connection((host, int(port)))
                self._open.update(pair)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError), source:
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self._is_up and (data := source.recv(65_536)):
                sink.sendall(data)
        _hang_up(sink)
        self._open.discard(source)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
