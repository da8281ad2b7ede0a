"""Further columns, kept as one JSON object of text values.

Values are text, keys are sorted and empty values are left out, so a row has one spelling whatever format it came in.
"""

import json
from collections.abc import Iterable, Mapping

import polars as pl


def pack(columns: Mapping[str, pl.Series]) -> pl.Series:
    names = sorted(columns)
    frame = pl.DataFrame({str(at): columns[name] for at, name in enumerate(names)})
    members = pl.concat_str(
        (
            pl.when(pl.nth(at).is_not_null()).then(
                pl.lit(json.dumps(name, ensure_ascii=False) + ":") + json_text(pl.nth(at))
            )
            for at, name in enumerate(names)
        ),
        separator=",",
        ignore_nulls=True,
    )
    return frame.select(pl.when(members != "").then(pl.lit("{") + members + pl.lit("}"))).to_series()


def unpack(attributes: pl.Series) -> list[pl.Series]:
    """One text column for each key that any row has."""
    # Quotes inside a value are escaped, so this matches whole members, from which only the keys are kept.
    string = r'"(?:[^"\\]|\\.)*"'
    shapes = attributes.drop_nulls().str.replace_all(f"({string}):{string}", "${1}:0").unique()
    names = sorted({name for shape in shapes for name in json.loads(shape)})
    if not names:
        return []
    return attributes.str.json_decode(pl.Struct(dict.fromkeys(names, pl.String))).struct.unnest().get_columns()


def merge(stored: str | None, changes: str | None, cleared: Iterable[str]) -> str | None:
    """Apply one row's attributes to the stored ones. `cleared` names the keys that the row speaks for."""
    merged = json.loads(stored or "{}")
    for name in cleared:
        merged.pop(name, None)
    merged.update(json.loads(changes or "{}"))
    return json.dumps(merged, ensure_ascii=False, separators=(",", ":"), sort_keys=True) if merged else None


def json_text(value: pl.Expr) -> pl.Expr:
    """Any value as JSON. Polars encodes only structs, so the value is wrapped in one and cut out again."""
    encoded = pl.struct(value.alias("v")).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
    return pl.when(value.is_not_null()).then(encoded)
