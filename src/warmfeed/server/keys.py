"""The two API keys: from the environment, or made at first start and kept in the workspace."""

import logging
import os
import secrets
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from warmfeed.data.errors import InputError

log = logging.getLogger(__name__)

BY_KEY = "API key"  # who made a change with it


class Keys(NamedTuple):
    full: bytes
    read: bytes  # for feed clients: lists, and nothing else

    @classmethod
    def load(cls, workspace: Path) -> "Keys":
        keys = cls(_key("WARMFEED_API_KEY", workspace / "api-key"), _key("WARMFEED_READ_KEY", workspace / "read-key"))
        if keys.full == keys.read:
            raise InputError("The read-only key is the same as the API key. Give it a value of its own.")
        return keys

    def __repr__(self) -> str:
        return "Keys(...)"


def _key(variable: str, path: Path) -> bytes:
    if key := os.environ.get(variable, "").strip():
        return key.encode()
    with FileLock(path.with_name("keys.lock")):
        if not path.exists() or not path.read_bytes().strip():
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(32) + "\n")
            log.info("%s is not set, so a key was made and put in %s", variable, path)
        return path.read_bytes().strip()
