"""The errors that users meet. Each message names the cause and, where there is one, the remedy."""


class WarmfeedError(Exception):
    """Base of every error that is meant to be shown as it is, without a traceback."""


class InputError(WarmfeedError):
    """A file, row, setting or argument that cannot be used."""


class NotFoundError(WarmfeedError):
    """An id that the workspace does not hold."""


class ModelError(WarmfeedError):
    """A pretrained model that cannot be fetched or run."""


class ChannelError(RuntimeError):
    """A fault inside one channel. The server answers without that channel; elsewhere it is a bug like any other."""

    def __init__(self, channel: str) -> None:
        super().__init__(f"The channel {channel} failed.")
        self.channel = channel


class WorkspaceError(WarmfeedError):
    """A workspace that is not in a state to do what was asked."""


class DamagedError(WorkspaceError):
    """A snapshot that is there and cannot be read. A build is the remedy, as it is not for one that is out of reach."""


class BusyError(WorkspaceError):
    """Another process holds what this one needs; trying again later can succeed."""


def item_not_found(item_id: str) -> NotFoundError:
    return NotFoundError(f"The item {item_id!r:.200} was not found.")


def installing(extra: str) -> str:
    """How to add an extra, in words that end a message."""
    return f'in a clone of Warmfeed, run pip install ".[{extra}]"'
