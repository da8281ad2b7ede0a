"""Downloading a cover or a video."""

import ipaddress
import socket
import time
from collections.abc import Collection
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import requests

from warmfeed.media.limits import MOST_BYTES, MediaError

TRIES, PAUSE_SECONDS = 3, 0.5  # the pause doubles
SILENCE_SECONDS = 15.0
REDIRECTS = 5
_PASSING = (408, 425, 429, 500, 502, 503, 504)


def fetch(url: str, path: Path, hosts: Collection[str], most_bytes: int = MOST_BYTES) -> None:
    """A redirect may lead to the URL's own host, to one of `hosts`, or to a public address."""
    for tried in range(1, TRIES + 1):
        try:
            return _download(url, path, {host.lower() for host in hosts}, most_bytes)
        except MediaError as error:
            if not error.passing or tried == TRIES:
                raise
            time.sleep(PAUSE_SECONDS * 2 ** (tried - 1))
    return None


def _download(url: str, path: Path, hosts: set[str], most_bytes: int) -> None:
    too_large = MediaError(f"it is larger than the limit of {most_bytes:,} bytes")
    try:
        hosts = hosts | {_host(url)}
        with requests.Session() as session:
            session.headers["User-Agent"] = "Warmfeed"
            # The session would read a redirect's body, whatever its size, to prepare the next request.
            session.resolve_redirects = lambda *_, **__: iter(())  # type: ignore[method-assign,assignment]
            for _ in range(REDIRECTS + 1):
                _check_address(url, hosts)
                with session.get(url, stream=True, allow_redirects=False, timeout=SILENCE_SECONDS) as response:
                    if response.is_redirect:
                        url = urljoin(url, response.headers["Location"])
                        continue
                    if (status := response.status_code) != 200:
                        raise MediaError(f"its server answered HTTP {status}", status in _PASSING)
                    if int(response.headers.get("Content-Length", 0)) > most_bytes:
                        raise too_large
                    with path.open("wb") as file:
                        for chunk in response.iter_content(1 << 18):
                            file.write(chunk)
                            if file.tell() > most_bytes:
                                raise too_large
                    return
        raise MediaError(f"it redirects more than {REDIRECTS} times")
    # These errors' own texts hold the URL, which may be signed.
    except ValueError:
        raise MediaError("it is no valid http or https URL, or leads to one that is not") from None
    except requests.Timeout:
        raise MediaError(f"its server was silent for {SILENCE_SECONDS:g} s", passing=True) from None
    except OSError as error:
        raise MediaError(f"it could not be downloaded ({type(error).__name__})", passing=True) from None


def _host(url: str) -> str:
    """With any port, as the client will read it."""
    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError(url)
    return urlsplit(requests.Request("GET", url).prepare().url or "").netloc.rpartition("@")[2].lower()


def _check_address(url: str, hosts: set[str]) -> None:
    if (host := _host(url)) not in hosts:
        found = socket.getaddrinfo(urlsplit(f"//{host}").hostname or "", None, type=socket.SOCK_STREAM)
        if not all(ipaddress.ip_address(entry[4][0]).is_global for entry in found):
            raise MediaError("it redirects to a private address that `media_hosts` in warmfeed.toml does not allow")
