"""The sources that need no training."""

from typing import ClassVar

from warmfeed.signals.keywords import hashtags, keywords
from warmfeed.tagging.batch import Batch
from warmfeed.tagging.source import Found, Source


class Keywords(Source):
    name: ClassVar[str] = "keywords"
    places: ClassVar[int] = 12

    def find(self, batch: Batch) -> Found:
        runs, chances = keywords(batch.texts)
        return Found.of(runs.texts, batch.texts.codes(runs), chances)


class Hashtags(Source):
    name: ClassVar[str] = "hashtags"
    places: ClassVar[int] = 20

    def find(self, batch: Batch) -> Found:
        runs, chances = hashtags(batch.texts)
        return Found.of(runs.texts, batch.texts.codes(runs), chances)
