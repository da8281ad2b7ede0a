"""Finding, seeing, editing and trying items."""

import shutil
from asyncio import to_thread
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response, UploadFile

from warmfeed.data.errors import InputError, NotFoundError
from warmfeed.data.readers import read_table
from warmfeed.media.limits import MediaError
from warmfeed.recall.eligibility import Filters
from warmfeed.server.dashboard.access import Admitted, Editor, own_path
from warmfeed.server.dashboard.drawing import HEADERS, Sheet, download, go, link, page
from warmfeed.server.dashboard.login import Text
from warmfeed.server.service import Service
from warmfeed.server.wire import Running
from warmfeed.tagging.pipeline import Asked
from warmfeed.workspace import catalogue
from warmfeed.workspace.analysis import Analysis
from warmfeed.workspace.tagger import completed, named, tag_rows

router = APIRouter(prefix="/dashboard", route_class=Admitted)
SHOWN, DEEPEST = 24, 5_000


@router.get("/catalogue")
def browse(
    request: Request,
    service: Running,
    q: str = "",
    language: str = "",
    tag: str = "",
    show: Literal["", "blocked", "hidden"] = "",
    start: Annotated[int, Query(ge=0, le=DEEPEST)] = 0,
    after: str = "",
) -> Response:
    lister, asked = service.follower.lister(), {"q": q, "language": language, "tag": tag, "show": show}
    if show == "hidden":
        ids = service.store.listing.hidden(SHOWN, after, q.strip())["item_id"].to_list()
        more = link("catalogue", **asked, after=ids[-1:])
    else:
        ids = catalogue.browse(lister, q, Filters.of(None, language, None, tag.strip(), ()), bool(show), start, SHOWN)
        more = link("catalogue", **asked, start=start + SHOWN)
    return page(
        request,
        "catalogue",
        asked=asked,
        cards=catalogue.cards(lister, ids),
        languages=lister.catalog.languages.names,
        more=more if len(ids) == SHOWN and start + SHOWN <= DEEPEST else None,
    )


@router.get("/items")
def export(service: Running, form: Sheet = "csv") -> Response:
    return download(service.workspace.export("items"), "items", form)


@router.get("/item")
def item(request: Request, service: Running, item_id: str) -> Response:
    found = catalogue.inspect(service.follower.lister(), item_id)
    changes = service.workspace.changes(n=20, item_id=item_id).to_dicts()
    return page(request, "item", item=found, changes=changes, frames=service.workspace.settings.media.frames)


@router.post("/hide")
def hide(service: Running, editor: Editor, item_id: str, undo: Annotated[bool, Form()] = False) -> Response:
    catalogue.hide(service.store, service.follower.lister, item_id, not undo, editor.name)
    return go(link("item", item_id=item_id))


@router.post("/decide")
def decide(service: Running, editor: Editor, item_id: str, tag: Text, decision: Text, back: Text = "") -> Response:
    """With no page to go `back` to, it answers a script."""
    row = {"item_id": item_id, "tag": tag, "decision": decision}
    if not service.workspace.decide([row], by=editor.name)["decided"]:
        raise InputError(f"{tag!r:.60} is a tag that the vocabulary has removed.")
    return go(own_path(back)) if back else Response(status_code=204)


@router.get("/picture")
async def picture(service: Running, item_id: str, frame: Annotated[int | None, Query(ge=0)] = None) -> Response:
    """An item's cover, or a key frame of its video."""
    stored = await to_thread(service.store.item, item_id) or {}
    if not (location := stored.get("video") if frame is not None else stored.get("cover") or stored.get("video")):
        raise NotFoundError(f"The item {item_id!r:.200} has no such picture.")
    async with service.preview_turns:
        drawn = (await to_thread(_previews, service, location))[frame or 0 :]
    headers = HEADERS | {"Cache-Control": "private, max-age=300"}
    return Response(drawn[0], headers=headers, media_type="image/jpeg") if drawn else Response(None, 204, headers)


@router.get("/try")
def try_form(request: Request) -> Response:
    return page(request, "try")


@router.post("/try")
def try_item(
    request: Request, service: Running, title: Text = "", description: Text = "", file: UploadFile | None = None
) -> Response:
    given, tagging, pictures = {"title": title, "description": description}, service.follower.view.tagging, []
    with TemporaryDirectory(prefix="warmfeed-") as folder:
        if file and file.size:
            if not tagging.sight:
                raise InputError('No picture or clip is read, since warmfeed.toml has image_model = "".')
            with (path := Path(folder, "upload")).open("wb") as copy:
                shutil.copyfileobj(file.file, copy)
            pictures = _previews(service, str(path))
            given["video" if len(pictures) > 1 else "cover"] = str(path)
        elif not (title + description).strip():
            raise InputError("Give a title, a picture or a clip to try.")
        rows = completed(tagging, read_table("items", named([given])).rows, service.store)
    signals = Analysis(tagging, service.reading_all(tagging.encoder), service.store).of(rows).drop("item_id")
    return page(
        request,
        "try",
        title=title,
        description=description,
        tags=tag_rows(tagging, rows, service.store, Asked()).to_dicts(),
        signals=signals.row(0, named=True),
        pictures=[b64encode(picture).decode() for picture in pictures],
    )


def _previews(service: Service, location: str) -> list[bytes]:
    with suppress(MediaError):  # the page names the fault among the item's signals
        return service.previews.of(location)
    return []
