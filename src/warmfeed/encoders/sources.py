"""Where a pretrained model's files come from: a folder, or a repository on the Hugging Face hub."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from warmfeed.data.errors import ModelError

WEIGHTS = "model.safetensors"
EXPORTS = ("onnx/model.onnx", "model.onnx")

_COMMIT = re.compile(r"[0-9a-f]{40}")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_PROBE_SECONDS = 10


class UnusableModelError(Exception):
    """Why a model cannot be fetched or run, as a clause. The encoder adds the model's name and its setting."""


@contextmanager
def explained(kind: str, model: str, setting: str) -> Iterator[None]:
    """Give one kind of error for whatever the hub client, the file formats and the runtime raise."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, UnusableModelError) else f"{type(error).__name__}: {error}"
        raise ModelError(
            f"The {kind} model {model!r} cannot be used: {cause.strip().rstrip('.')}. "
            f'Set {setting} in warmfeed.toml to a hub name, a folder, or "" for no encoder.'
        ) from error


class Source(Protocol):
    """The files of one model at one revision."""

    @property
    def revision(self) -> str:
        """Forty hexadecimal digits that identify the exact weights."""

    def fetch(self, name: str) -> Path | None:
        """The local path of one of the model's files, or None if it has no such file."""


def required(source: Source, name: str) -> Path:
    if (path := source.fetch(name)) is None:
        raise UnusableModelError(f"it has no {name}")
    return path


def user_cache() -> Path:
    """The folder for what all of one user's workspaces share."""
    if chosen := os.environ.get("WARMFEED_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "warmfeed"


def located(model: str, workspace: Path) -> str:
    """A setting names a model on the hub, or a folder, which may be given relative to the workspace."""
    return str(workspace / model) if (workspace / model).is_dir() else model


def open_source(model: str, revision: str | None = None) -> Source:
    """The source that `model` names. A folder that exists wins over a hub repository of the same name."""
    folder = Path(model).expanduser()
    if folder.is_dir() or not _HUB_NAME.fullmatch(model):
        return FolderSource(folder, revision)
    return HubSource(model, revision)


class FolderSource:
    """A model on disk, identified by a hash of its settings and weights."""

    def __init__(self, folder: Path, revision: str | None) -> None:
        self._folder = folder
        self._pinned = revision

    @property
    def revision(self) -> str:
        return self._pinned or self._content_hash

    def fetch(self, name: str) -> Path | None:
        if self._content_hash != self.revision:
            raise UnusableModelError(f"its files have changed since revision {self.revision}; restore them or rebuild")
        path = self._folder / name
        return path if path.is_file() else None

    @cached_property
    def _content_hash(self) -> str:
        if not self._folder.is_dir():
            raise UnusableModelError("there is no such folder")
        if not (self._folder / "config.json").is_file():
            raise UnusableModelError("the folder has no config.json")
        patterns = ["*.json", "[0-9]*/*.json", WEIGHTS, *(f"{export}*" for export in EXPORTS)]
        digest = hashlib.sha256()
        for path in sorted(path for pattern in patterns for path in self._folder.glob(pattern) if path.is_file()):
            with path.open("rb") as file:
                digest.update(path.relative_to(self._folder).as_posix().encode())
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:40]


class HubSource:
    """A hub repository, held at the commit that this user first saw so that vectors never change unasked."""

    def __init__(self, name: str, revision: str | None) -> None:
        self._name = name
        self._wanted = revision or "main"
        self._reached: str | None = None
        self._failure: Exception | None = None

    @cached_property
    def revision(self) -> str:
        if _COMMIT.fullmatch(self._wanted):
            return self._wanted
        note = user_cache() / "commits" / quote(f"{self._name}@{self._wanted}", safe="@")
        if note.is_file() and _COMMIT.fullmatch(noted := note.read_text().strip()):
            return noted
        config = self._cached("config.json", self._wanted)
        commit = Path(config).parent.name if isinstance(config, str) else self._reach(self._wanted)
        note.parent.mkdir(parents=True, exist_ok=True)
        draft = note.with_name(f".{uuid.uuid4().hex}")
        draft.write_text(commit)
        draft.replace(note)
        return commit

    def fetch(self, name: str) -> Path | None:
        from huggingface_hub import hf_hub_download

        known = self._cached(name, self.revision)
        if known is not None:
            return Path(known) if isinstance(known, str) else None
        try:
            self._reach(self.revision)
        except UnusableModelError:
            # Weights are fetched last, so a hub cache that holds them holds every settings file that there is.
            if any(isinstance(self._cached(weights, self.revision), str) for weights in (WEIGHTS, *EXPORTS)):
                return None
            raise
        try:
            return Path(hf_hub_download(self._name, name, revision=self.revision))
        except Exception as error:
            # A mirror's 404 lacks the header by which the client would tell a missing file from a failure.
            if _status(error) == 404:
                return None
            raise UnusableModelError(f"{name} could not be downloaded ({_cause(error)})") from error

    def _cached(self, name: str, revision: str) -> object:
        """A path as text, None if the hub cache does not know the file, or a mark if it knows that there is none."""
        from huggingface_hub import try_to_load_from_cache

        return try_to_load_from_cache(self._name, name, revision=revision)

    def _reach(self, revision: str) -> str:
        """The commit of `revision`, asked for once and briefly: a download would retry a dead network at length."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        if self._reached is None and self._failure is None:
            try:
                url = hf_hub_url(self._name, "config.json", revision=revision)
                self._reached = get_hf_file_metadata(url, timeout=_PROBE_SECONDS).commit_hash
            except Exception as error:
                self._failure = error
        if self._reached is None:
            cause = _cause(self._failure) if self._failure else "the server named no commit"
            raise UnusableModelError(f"it is no folder here, and it could not be downloaded ({cause})")
        return self._reached


def _status(error: BaseException | None) -> int | None:
    """The HTTP status behind an error, if there is one."""
    while error is not None:
        if (response := getattr(error, "response", None)) is not None:
            return response.status_code
        error = error.__cause__
    return None


def _cause(error: Exception) -> str:
    """One line in place of the hub client's paragraphs."""
    status = _status(error)
    if status in (401, 403, 404):
        return f"HTTP {status}: the hub has no such model, revision or file, or wants a token in HF_TOKEN"
    first_line = next(iter(str(error).strip().splitlines()), "")
    return f"{type(error).__name__}: {first_line}".rstrip(":. ")
