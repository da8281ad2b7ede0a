"""Gorse's routes for items."""

from contextlib import suppress
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Response

from warmfeed.data.errors import NotFoundError
from warmfeed.recall.catalog import Catalog
from warmfeed.server.gorse.queries import ItemsQuery
from warmfeed.server.gorse.records import Item, Row, affected, categories_of, joined, shown_item
from warmfeed.server.service import Service
from warmfeed.server.wire import Json, Running, reply
from warmfeed.signals.tokens import tokenize

router = APIRouter()

QUERY_CHARACTERS = 200


@router.post("/item", openapi_extra=Item.body())
def insert_item(service: Running, body: Json) -> dict[str, int]:
    return insert_items(service, [body])


@router.post("/items", openapi_extra=Item.body(many=True))
def insert_items(service: Running, body: Json) -> dict[str, int]:
    """Add items, or overwrite Gorse's fields of those that are stored."""
    return _store(service, [item.row() for item in Item.many(service, body)])


@router.get("/items")
def list_items(service: Running, query: Annotated[ItemsQuery, Query()]) -> Response:
    """All items in order of id, or the best matches for `q`. Hidden ones are among them."""
    if query.q:
        service.check_count(query.n, "rows")
        found = _matching(service.follower.lister().catalog, query.q[:QUERY_CHARACTERS], query.n)
        rows, cursor = service.store.items_by_id(found), ""
    else:
        rows, cursor = query.page(service, service.store.listing.items)
    return reply({"Cursor": cursor, "Items": [shown_item(row) for row in rows.to_dicts()]})


@router.get("/item/{item_id}")
def get_item(service: Running, item_id: str) -> Response:
    return reply(shown_item(service.item(item_id)))


@router.patch("/item/{item_id}", openapi_extra=Item.body())
def modify_item(service: Running, item_id: str, body: Json) -> dict[str, int]:
    """Change the fields that are given and not null."""
    changes = Item.model_validate(body).row(patch=True)
    try:
        service.item(item_id)
    except NotFoundError:
        return affected(0)
    return _store(service, [changes | {"item_id": item_id}], edit=True)


@router.delete("/item/{item_id}")
def delete_item(service: Running, item_id: str) -> dict[str, int]:
    """Delete an item and its feedback."""
    count = 0
    with suppress(NotFoundError):
        service.delete_item(item_id)
        count = 1
    service.store.delete_events(None, item_id)
    return affected(count)


@router.put("/item/{item_id}/category/{category:path}")
def insert_category(service: Running, item_id: str, category: str) -> dict[str, int]:
    categories = [*categories_of(service.item(item_id)), category]
    return _store(service, [{"item_id": item_id, "category": joined(categories)}], edit=True)


@router.delete("/item/{item_id}/category/{category:path}")
def delete_category(service: Running, item_id: str, category: str) -> dict[str, int]:
    categories = (name for name in categories_of(service.item(item_id)) if name != category.strip())
    return _store(service, [{"item_id": item_id, "category": joined(categories)}], edit=True)


def main_domain(service: Service) -> Row:
    """Gorse knows no domains, so its new items join the one that its lists draw on."""
    return {"domain": service.follower.view.model.pipeline.sources.catalog.main_domain}


def _store(service: Service, rows: list[Row], edit: bool = False) -> dict[str, int]:
    stored, domain = set(service.store.items_by_id([row["item_id"] for row in rows])["item_id"]), main_domain(service)
    table = service.read("items", [row if row["item_id"] in stored else row | domain for row in rows])
    (service.change_item if edit else service.add)(table)
    return affected(len(rows))


def _matching(catalog: Catalog, query: str, n: int) -> list[str]:
    """Items that have any of the words in their text, or as a tag or a category. A rarer word counts for more."""
    scores = np.zeros(catalog.size)
    for word in dict.fromkeys([query.lower(), *tokenize(query)]):
        holders = catalog.having(tag=word) | catalog.having(category=word)
        holders[catalog.terms["words"].having(word)] = True
        scores[holders] += np.log1p(catalog.size / max(holders.sum(), 1))
    found = np.flatnonzero(scores)
    return catalog.ids[found[np.argsort(-scores[found], kind="stable")[:n]]].tolist()
