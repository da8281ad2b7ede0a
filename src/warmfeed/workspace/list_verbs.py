"""The verbs that give lists."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.data.readers import Source
from warmfeed.workspace import arguments
from warmfeed.workspace.arguments import MOST_AUDIENCE, Id
from warmfeed.workspace.folder import Folder

if TYPE_CHECKING:
    from warmfeed.workspace.lists import Lister
    from warmfeed.workspace.searching import Search


class ListVerbs(Folder):
    def recommend(
        self,
        user_id: Id | None = None,
        *,
        requests: Source | None = None,
        n: int = 20,
        domain: str | None = None,
        channel: str | None = None,
        plain: bool = False,
        language: str | None = None,
        category: str | None = None,
        tag: str | None = None,
        exclude: Iterable[Id] = (),
        recent: Iterable[Id] = (),
        arm: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """The feed of one user, or of each row (`user_id`, and optionally `domain`) of `requests`.

        `plain` gives relevance order alone, `channel` one channel's own list, and `arm` what that arm of the experiment
        serves. `recent` are items just liked, the newest first; with no user they make an anonymous session.
        """
        from warmfeed.workspace import requesting

        asker = requesting.asker(user_id, recent)
        if (asker == requesting.NOBODY) == (requests is None):
            raise InputError("Give either a user (or recent items), or a table of requests.")
        page, lister = requesting.page(self.settings, n, plain, channel, arm), self._lister()
        filters = arguments.filters(lister.domain(domain), language, category, tag, exclude)
        if requests is None:
            return requesting.feed(lister, asker, filters, page)
        return requesting.feeds(lister, self._read("requests", requests, columns).rows, filters, page)

    def rank(self, user_id: Id | None, item_ids: Iterable[Id], *, recent: Iterable[Id] = ()) -> pl.DataFrame:
        """A caller's own candidates in the order that suits a user. Unknown and ineligible ones are left out."""
        from warmfeed.workspace import requesting

        lister, asker = self._lister(), requesting.asker(user_id, recent)
        listed, chances = lister.ranked(asker, arguments.ids(item_ids))
        return pl.DataFrame([*lister.columns(*listed), pl.Series("click_probability", chances, pl.Float64)])

    def audience(self, item_id: Id, *, n: int = 100) -> pl.DataFrame:
        """The users who are likeliest to want an item, among those who have not acted on it."""
        from warmfeed.workspace.audience import audience

        return audience(self._lister(), arguments.one_id(item_id, "item"), arguments.length(n, MOST_AUDIENCE))

    def similar(
        self,
        item_id: Id,
        *,
        n: int = 20,
        domain: str | None = None,
        language: str | None = None,
        category: str | None = None,
        tag: str | None = None,
        exclude: Iterable[Id] = (),
    ) -> pl.DataFrame:
        """Items like one item, by content and by who likes them; from its own domain, unless another is given."""
        lister = self._lister()
        filters = arguments.filters(domain and lister.domain(domain), language, category, tag, exclude)
        return pl.DataFrame(
            lister.columns(lister.similar(arguments.one_id(item_id, "item"), filters, arguments.length(n)))
        )

    def trending(
        self,
        *,
        n: int = 20,
        domain: str | None = None,
        language: str | None = None,
        category: str | None = None,
        tag: str | None = None,
        exclude: Iterable[Id] = (),
    ) -> pl.DataFrame:
        """What is popular now. The score is an item's expected share of the next likes."""
        lister = self._lister()
        filters = arguments.filters(lister.domain(domain), language, category, tag, exclude)
        return pl.DataFrame(lister.columns(lister.trending(filters, arguments.length(n))))

    def search(
        self,
        query: str,
        *,
        user_id: Id | None = None,
        n: int = 20,
        domain: str | None = None,
        language: str | None = None,
        category: str | None = None,
        tag: str | None = None,
        exclude: Iterable[Id] = (),
    ) -> pl.DataFrame:
        """Live items by words, meaning and tags, in any language and by default any domain."""
        from warmfeed.workspace import searching

        return searching.table(*self._search(query, user_id, n, domain, language, category, tag, exclude))

    def explain_search(self, query: str, **options: Any) -> dict[str, Any]:
        """How `search` understands a query, and what the score of each of its `results` is made of."""
        from warmfeed.workspace import searching

        return searching.explained(*self._search(query, **options))

    def why(
        self, user_id: Id | None, item_id: Id, *, n: int = 20, domain: str | None = None, recent: Iterable[Id] = ()
    ) -> dict[str, Any]:
        """Why an item is in a user's feed, or what keeps it out."""
        from warmfeed.workspace import explaining, requesting

        lister, page = self._lister(), requesting.page(self.settings, n, False, None, None)
        filters = arguments.filters(lister.domain(domain), None, None, None, ())
        feed = explaining.Explainer(lister, requesting.asker(user_id, recent), filters, page)
        return feed.why(arguments.one_id(item_id, "item"))

    def stories(
        self,
        items: Source | None = None,
        *,
        n: int = 20,
        domain: str | None = None,
        language: str | None = None,
        category: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """The hottest stories; or the story of each of `items`, among those alone, with nothing stored."""
        from warmfeed.workspace import overviews

        if items is not None:
            return overviews.stories_of(self._read("items", items, columns).rows, self.path, self.settings)
        lister = self._lister()
        filters = arguments.filters(domain and lister.domain(domain), language, category, None, ())
        return overviews.hot_stories(lister, filters, arguments.length(n))

    def clusters(self) -> pl.DataFrame:
        """The clusters of texts and of pictures."""
        from warmfeed.workspace import overviews

        return overviews.clusters(self._lister())

    def score(self, pairs: Source, *, columns: Mapping[str, str] | None = None) -> pl.DataFrame:
        """The click probability of each row (`user_id`, `item_id`) of `pairs`."""
        return self._lister().scored(self._read("pairs", pairs, columns).rows)

    def profile(self, user_id: Id, *, n: int = 20, languages: bool = False) -> pl.DataFrame:
        """A user's interests: the tags of what they liked, given or predicted, or its `languages`, with weights."""
        from warmfeed.workspace.lists import Asker

        return self._lister().profile(Asker(arguments.one_id(user_id, "user")), arguments.length(n), languages)

    def _search(
        self,
        query: str,
        user_id: Id | None = None,
        n: int = 20,
        domain: str | None = None,
        language: str | None = None,
        category: str | None = None,
        tag: str | None = None,
        exclude: Iterable[Id] = (),
    ) -> tuple[Lister, Search]:
        from warmfeed.workspace import requesting, searching

        lister = self._lister()
        filters = arguments.filters(domain and lister.domain(domain), language, category, tag, exclude)
        return lister, searching.search(lister, query, requesting.asker(user_id, ()), filters, arguments.length(n))
