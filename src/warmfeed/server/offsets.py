"""Paging by offset, for callers that keep no cursor."""

from collections.abc import Awaitable, Callable

from warmfeed.server.feeds import Listed

ListWithout = Callable[[tuple[str, ...], int], Awaitable[Listed]]  # from the items so far, and how many more


async def window(list_without: ListWithout, offset: int, n: int, block: int) -> Listed:
    """A longer list does not begin with the shorter one, since candidates and diversity depend on the length.

    So the list is made of blocks that no request chooses: one of `block` items, then each as long as all before it.
    """
    whole = Listed([], [], [])
    while len(whole.item_ids) < offset + n:
        size = max(block, len(whole.item_ids))
        more = await list_without(tuple(whole.item_ids), size)
        whole = Listed(
            whole.item_ids + more.item_ids,
            whole.scores + more.scores,
            whole.reasons + more.reasons,
            more.history,
            whole.fallback or more.fallback,
        )
        if len(more.item_ids) < size:
            break
    page = slice(offset, offset + n)
    return whole._replace(item_ids=whole.item_ids[page], scores=whole.scores[page], reasons=whole.reasons[page])
