"""Gorse's query parameters. Unknown ones are ignored, and an empty one is as if left out."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, model_validator

from warmfeed.data.errors import InputError
from warmfeed.server.gorse.access import WRITE_BACK
from warmfeed.server.service import DEEPEST, Service

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"[+-]?(0|(?:{_TERM.pattern})+)")
_LONGEST_SECONDS = 2**63 / 1e9  # Go's


class Counted(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    n: int = Field(10, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}


class CursorQuery(Counted):
    cursor: str = ""

    def page(self, service: Service, rows_after: Callable[[int, str], pl.DataFrame]) -> tuple[pl.DataFrame, str]:
        """Rows, and the next cursor: the last key, in hexadecimal because some SDKs do not escape it."""
        service.check_count(self.n, "rows")
        try:
            rows = rows_after(self.n + 1, bytes.fromhex(self.cursor).decode())
        except ValueError:
            raise InputError("The cursor is not one that this list gave.") from None
        return rows.head(self.n), str(rows[self.n - 1, 0]).encode().hex() if rows.height > self.n else ""


class ItemsQuery(CursorQuery):
    q: str = Field("", description="Words to search for.")


class OffsetQuery(Counted):
    offset: int = Field(0, ge=0, lt=DEEPEST)
    category: list[str] = Field([], description="An item must have all of them.")


class SharedListQuery(OffsetQuery):
    user_id: str = Field("", alias="user-id", description="Leave out the items on which this user has feedback.")


class RecommendQuery(OffsetQuery):
    write_back_type: str = Field("", alias=WRITE_BACK, description="Feedback to record on each item returned.")
    write_back_delay: str = Field("0", alias="write-back-delay", max_length=100, description="As in 10m or 1h30m.")

    def delay(self) -> timedelta:
        text = self.write_back_delay
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(text))
        if not _DURATION.fullmatch(text) or seconds > _LONGEST_SECONDS:
            raise InputError(f"write-back-delay is {text!r}. Give a length of time such as 30s, 10m or 1h30m.")
        return timedelta(seconds=-seconds if text.startswith("-") else seconds)
