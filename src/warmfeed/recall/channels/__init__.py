"""Every channel. A new one is a class that follows `Channel`, and a line here."""

from warmfeed.recall.channel import Channel
from warmfeed.recall.channels.factors import Factors
from warmfeed.recall.channels.interests import DeclaredInterests
from warmfeed.recall.channels.links import Neighbours, Swing, Transitions, TwoHops
from warmfeed.recall.channels.loyalty import Loyalty
from warmfeed.recall.channels.searches import Searched
from warmfeed.recall.channels.stories import Stories
from warmfeed.recall.channels.terms import Authors, Clustered, Graph, Tags, Words
from warmfeed.recall.channels.towers import Kgat, Ripple, Sequential, Sgga, Sggga, TwoRipples
from warmfeed.recall.channels.trending import Fresh, Trending
from warmfeed.recall.channels.two_tower import TwoTower
from warmfeed.recall.channels.vectors import Embedding, OwnVectors, Taste

CHANNELS: dict[str, type[Channel]] = {
    channel.name: channel
    for channel in (
        Neighbours,
        Swing,
        Transitions,
        TwoHops,
        Factors,
        Tags,
        Authors,
        Graph,
        Clustered,
        Words,
        Loyalty,
        Embedding,
        Taste,
        OwnVectors,
        Sequential,
        Ripple,
        TwoRipples,
        Kgat,
        Sgga,
        Sggga,
        TwoTower,
        Searched,
        DeclaredInterests,
        Stories,
        Trending,
        Fresh,
    )
}
