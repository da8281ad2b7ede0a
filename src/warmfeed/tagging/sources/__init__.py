"""Every source of candidate tags. A new one is a subclass of `Source`, and a line here."""

from warmfeed.tagging.source import Source
from warmfeed.tagging.sources.associations import Associations, Implied
from warmfeed.tagging.sources.dictionary import Dictionary
from warmfeed.tagging.sources.linear import Linear
from warmfeed.tagging.sources.meaning import Meaning
from warmfeed.tagging.sources.neighbours import Neighbours, Similar
from warmfeed.tagging.sources.network import Network
from warmfeed.tagging.sources.pictures import Cover, Lookalikes, Looks, Scenes
from warmfeed.tagging.sources.shares import Author, Frequent
from warmfeed.tagging.sources.spans import Spans
from warmfeed.tagging.sources.transformer import Extractor, Generator
from warmfeed.tagging.sources.written import Hashtags, Keywords

SOURCES: dict[str, type[Source]] = {
    source.name: source
    for source in (
        Keywords,
        Hashtags,
        Dictionary,
        Spans,
        Associations,
        Frequent,
        Author,
        Neighbours,
        Implied,
        Linear,
        Similar,
        Meaning,
        Looks,
        Lookalikes,
        Scenes,
        Cover,
        Network,
        Generator,
        Extractor,
    )
}
