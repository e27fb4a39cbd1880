"""TLS and SASL/PLAIN in front of the mock cluster, which has neither."""

import socket
import ssl
import struct
import threading
from contextlib import suppress

import trustme

READ_COMMITTED = 1
FETCH, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 1, 17, 18, 36
AUTHENTICATION_FAILED = 58


class SecureGateway:
    def __init__(self, cluster, folder, user, password):
        self.isolation_levels = set()
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(self._tls)
        self._credentials = f"\0{user}\0{password}".encode()
        self._broker = ("127.0.0.1", int(cluster.address.rpartition(":")[2]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        cluster.advertise(self._listener.getsockname()[1])
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.options = {
            "security_protocol": "SASL_SSL",
            "ssl_cafile": str(folder / "ca.pem"),
            "sasl_mechanism": "PLAIN",
            "sasl_plain_username": user,
            "sasl_plain_password": password,
        }
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, plain):
        with (
            suppress(OSError, struct.error),
            self._tls.wrap_socket(plain, server_side=True) as client,
            socket.create_connection(self._broker) as broker,
        ):
            admitted = False
            while request := _frame(client):
                (kind, version), correlation = struct.unpack(">hh", request[:4]), request[4:8]
                if kind == SASL_HANDSHAKE:
                    answer = correlation + struct.pack(">hih", 0, 1, 5) + b"PLAIN"
                elif kind == SASL_AUTHENTICATE:
                    admitted = request.endswith(self._credentials)
                    error = 0 if admitted else AUTHENTICATION_FAILED
                    answer = correlation + struct.pack(">hhi", error, -1, 0) + bytes(8 * version)
                elif admitted or kind == API_VERSIONS:
                    if kind == FETCH:
                        # After the header with its client id come four 32-bit fields.
                        self.isolation_levels.add(request[10 + int.from_bytes(request[8:10]) + 16])
                    broker.sendall(len(request).to_bytes(4) + request)
                    answer = _frame(broker)
                    answer = _offering_sasl(answer) if kind == API_VERSIONS else answer
                else:
                    return
                client.sendall(len(answer).to_bytes(4) + answer)


def _offering_sasl(answer):
    offers = struct.pack(">6h", SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 1)
    return answer[:6] + (int.from_bytes(answer[6:10]) + 2).to_bytes(4) + offers + answer[10:]


def _frame(peer):
    return _exactly(peer, int.from_bytes(_exactly(peer, 4)))


def _exactly(peer, count):
    data = b""
    while len(data) < count and (more := peer.recv(count - len(data))):
        data += more
    return data
