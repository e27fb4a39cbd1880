"""Requests to a running server's API, with the operator's token."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from runwatch.api import access
from runwatch.cli.options import CommandError
from runwatch.cli.output import warn
from runwatch.events.hosts import is_loopback
from runwatch.operations.registry import OperationError
from runwatch.words import root_cause


class HttpClient:
    def __init__(self, url: str, token: str | None) -> None:
        import requests  # slow to import, and most commands work on the file

        parts = urlsplit(url if "://" in url else f"http://{url}")
        self._url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        if not token:
            raise CommandError(f"set {access.OPERATOR_VARIABLE} to the token of {self._url}")
        self._session = requests.Session()
        # A proxy from the environment cannot reach this machine, and has no need of the token.
        self._session.trust_env = not is_loopback(parts.hostname or "")
        self._session.headers["Authorization"] = f"Bearer {token}"
        if parts.scheme == "https" and (authorities := os.environ.get("SSL_CERT_FILE")):
            if not Path(authorities).is_file():
                raise CommandError(f"SSL_CERT_FILE names {authorities}, which is not a file")
            self._session.verify = authorities

    def run_job(self, route: str, fields: dict[str, Any]) -> dict[str, Any]:
        job = self.request("POST", route, json=fields)
        if not job["done"]:
            warn("the server is working on it, and goes on if this command is ended")
        while not job["done"]:
            job = self.request("GET", f"jobs/{job['job']}")
        return dict(job)

    def download(self, route: str, write: Callable[[bytes], object]) -> None:
        """In pieces, so that the answer may be larger than memory."""
        import requests

        try:
            url = f"{self._url}/api/v1/{route}"
            with self._session.get(url, timeout=(10, 600), stream=True) as answer:
                answer.raise_for_status()
                for piece in answer.iter_content(2**20):
                    write(piece)
        except requests.RequestException as error:
            raise CommandError(f"cannot fetch from {self._url}: {root_cause(error)}") from None

    def request(self, method: str, route: str, **content: Any) -> Any:
        import requests

        try:
            answer = self._session.request(
                method, f"{self._url}/api/v1/{route}", timeout=(10, 600), **content
            )
            body = answer.json()
        except requests.JSONDecodeError:
            raise CommandError(f"{self._url} does not answer like a runwatch server") from None
        except requests.RequestException as error:
            raise CommandError(f"cannot reach {self._url}: {root_cause(error)}") from None
        if answer.status_code == 401:
            raise CommandError(f"{self._url} refused the token; set {access.OPERATOR_VARIABLE}")
        if not answer.ok:
            raise OperationError(answer.status_code, str(body.get("error", body)))
        return body
