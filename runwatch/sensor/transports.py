"""The ways to the monitor. `send` returns once its lines are safe, or raises."""

import os
from contextlib import suppress
from typing import Protocol
from urllib.parse import urlsplit

import requests

from runwatch import words
from runwatch.consumers.kafka.errors import ClusterError
from runwatch.consumers.kafka.producer import Producer
from runwatch.events.hosts import is_loopback
from runwatch.policy.model import SourceSettings
from runwatch.sensor.errors import SensorError

ROUTE = "/api/v1/events"
TIMEOUT_S = 10


class AwayError(Exception):
    """The lines may not have arrived, and are to be sent again."""


class Transport(Protocol):
    name: str

    def send(self, lines: bytes) -> None: ...

    def close(self) -> None: ...


class StandardOutput:
    name = "standard output"

    def send(self, lines: bytes) -> None:
        # Not through sys.stdout, whose lock a blocked write would still hold at exit.
        try:
            while lines:
                lines = lines[os.write(1, lines) :]
        except OSError as error:
            raise SensorError(f"cannot write to standard output: {error.strerror}") from None

    def close(self) -> None:
        """It is not ours to close."""


class Http:
    def __init__(self, url: str, token: str) -> None:
        self.name = url.rstrip("/").removesuffix(ROUTE)
        self._token = token
        self._session = requests.Session()
        self._session.trust_env = not is_loopback(urlsplit(url).hostname or "")

    def send(self, lines: bytes) -> None:
        try:
            answer = self._session.post(
                self.name + ROUTE, lines, auth=self._sign, timeout=TIMEOUT_S, allow_redirects=False
            )
        except OSError as error:
            cause = words.root_cause(error)
            raise AwayError(getattr(cause, "strerror", None) or words.first_line(cause)) from None
        if answer.status_code in (401, 403):
            raise AwayError(f"HTTP {answer.status_code}: check RUNWATCH_INGEST_TOKEN and --url")
        if answer.is_redirect:
            raise AwayError("it redirects, and the token is not sent elsewhere: correct --url")
        if answer.status_code != 200:
            raise AwayError(f"HTTP {answer.status_code}")
        with suppress(ValueError, TypeError):
            if "accepted" in answer.json():
                return
        raise AwayError("what answers there is not runwatch")

    def close(self) -> None:
        self._session.close()

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """As `auth`, since a .netrc file would override a plain header."""
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


class Kafka:
    def __init__(self, cluster: SourceSettings, key: str) -> None:
        self._producer, self._topic = Producer(cluster, TIMEOUT_S), cluster.topics[0]
        self.name = f"topic {self._topic}"
        self._key = key.encode()  # one partition keeps a flow's totals in order

    def send(self, lines: bytes) -> None:
        try:
            self._producer.send(self._topic, [(self._key, lines)])
        except ClusterError as error:
            raise AwayError(str(error)) from None

    def close(self) -> None:
        self._producer.close()
