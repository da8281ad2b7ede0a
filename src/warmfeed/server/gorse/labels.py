"""Gorse's labels, which are any JSON. Their strings become tags or interests, and the whole is kept to be read back."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic_core import from_json, to_json

from warmfeed.data.schemas import MAX_TAG_BYTES, MAX_TAGS

LABELS = "gorse_labels"  # the attribute


def names(labels: Any) -> list[str]:
    """As the reader of tags would leave them."""
    fit = (name for name in _strings(labels) if 0 < len(name.encode()) <= MAX_TAG_BYTES and "\x00" not in name)
    return list(dict.fromkeys(fit))[:MAX_TAGS]


def packed(labels: Any) -> str | None:
    return None if labels is None else to_json(labels, inf_nan_mode="null").decode()


def unpacked(attributes: Mapping[str, str]) -> Any:
    try:
        return from_json(attributes.get(LABELS, "null"))
    except ValueError:  # any import can write an attribute
        return None


def read_back(attributes: Mapping[str, str], stored_names: list[str] | None) -> Any:
    """The labels as they were sent, unless the names have since been changed in another way."""
    labels = unpacked(attributes)
    return labels if names(labels) == (stored_names or []) else stored_names


def _strings(labels: Any) -> Iterator[str]:
    if isinstance(labels, str):
        yield labels.strip()
    elif isinstance(labels, list | dict):
        for member in labels.values() if isinstance(labels, dict) else labels:
            yield from _strings(member)
