"""Each alert as a JSON POST. A webhook's path is often its secret, so no message repeats it."""

import socket
from http import HTTPStatus
from urllib.parse import urlsplit

import requests

from nidsmon.errors import InputError
from nidsmon.outputs.courier import TIMEOUT_SECONDS, NoteRoute, RefusedError, note_routes
from nidsmon.outputs.eve import Event, encoded

_PORTS = {"http": 80, "https": 443}
_WORTH_RETRYING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_CAUSES = {
    requests.Timeout: f"no answer within {TIMEOUT_SECONDS} s",
    requests.exceptions.SSLError: "its certificate or its TLS was not accepted",
    requests.exceptions.ProxyError: "cannot connect to the proxy",
    Exception: "cannot connect",
}


class Webhook:
    def __init__(self, url: str) -> None:
        self._url = url
        try:
            host, _ = _server_of(requests.Request("POST", url).prepare().url or "")
        except (ValueError, KeyError) as error:
            raise InputError("the webhook must be an address that starts with https:// or http://") from error
        self.name = f"the webhook at {host}"

    def message(self, event: Event) -> bytes | None:
        """`text` is what Slack and Mattermost show."""
        if "alert" not in event:
            return None
        host = event["nidsmon"]["source"] or event["dest_ip"]
        return encoded(event | {"text": f"nidsmon: {host} {event['alert']['signature']}"})

    def send(self, message: bytes, note_route: NoteRoute) -> None:
        """No redirect is followed and no body is read: only the given server is contacted, and for a bounded time."""
        proxy = requests.utils.select_proxy(self._url, requests.utils.get_environ_proxies(self._url))
        try:
            server = _server_of(requests.utils.prepend_scheme_if_needed(proxy or self._url, "http"))
            note_routes(*server, socket.IPPROTO_TCP, note_route)
            headers = {"Content-Type": "application/json", "User-Agent": "nidsmon"}
            with requests.post(
                self._url, message, headers=headers, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True
            ) as response:
                status = response.status_code
        except (requests.RequestException, ValueError, KeyError) as error:
            raise OSError(next(cause for kind, cause in _CAUSES.items() if isinstance(error, kind))) from error
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            may_pass = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _WORTH_RETRYING
            raise (OSError if may_pass else RefusedError)(f"it answered with HTTP status {status}")

    def close(self) -> None:
        pass


def _server_of(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    usual_port = _PORTS[parts.scheme]
    return parts.hostname or "", parts.port or usual_port
