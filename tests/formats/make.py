"""Writes a small workspace in the installed release's formats, to be kept beside this file as SCHEMA.zip."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from warmfeed import Workspace
from warmfeed.data.settings import Settings

TITLES = {"music": "guitar chorus", "cricket": "क्रिकेट wicket", "cooking": "家常 noodles"}
TABLES = {
    "items": [
        {"item_id": f"{name}-{n}", "title": f"{title} {n}", "tags": [name], "hidden": n == 5, "shelf": str(n)}
        for name, title in TITLES.items()
        for n in range(6)
    ],
    "events": [
        {"user_id": f"{name}-fan{fan}", "item_id": f"{name}-{n}", "event": "like", "timestamp": 1_700_000_000 + n}
        for name in TITLES
        for fan in range(3)
        for n in (0, fan + 1, fan + 2)
    ],
    "graph": [{"head": "music-0", "relation": "about", "tail": "guitars"}],
    "users": [{"user_id": "declared", "interests": ["cricket"]}],
}

if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models = (name for name in ("text_model", "image_model") if name in Settings.model_fields)
        (folder / "warmfeed.toml").write_text("".join(f'{name} = ""\n' for name in models))
        with Workspace(folder) as workspace:
            workspace.build(**TABLES, effort="quick")
            feed = workspace.recommend("music-fan0", n=2, plain=True)["item_id"].to_list()
        (folder / "feed.json").write_text(json.dumps(feed))
        with closing(sqlite3.connect(folder / "store.sqlite")) as store:
            (schema,) = store.execute("SELECT version_num FROM alembic_version").fetchone()
        shutil.make_archive(str(Path(__file__).with_name(schema)), "zip", folder)
