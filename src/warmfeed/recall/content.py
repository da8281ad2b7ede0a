"""An item's one content vector: its text and its pictures side by side, either of which it may lack."""

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.numerics.spaces import centre_of, centred, principal_axes, projected, unit
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Learned

PICTURE_DIMENSIONS = 128
_BLOCK = 8_192  # items


def learn(catalog: Catalog) -> Learned:
    """Nothing is needed where there are no pictures."""
    pictures, texts = catalog.space("picture"), catalog.space("embedding")
    if pictures is None:
        return {}
    learned = {f"picture_{name}": array for name, array in principal_axes(pictures, PICTURE_DIMENSIONS).items()}
    return learned | ({} if texts is None else {"text_centre": centre_of(texts)})


def of_texts(texts: Array, learned: Learned) -> Array | None:
    """As `vectors`, for texts with no picture."""
    if "picture_axes" not in learned:
        return texts
    width = learned["picture_axes"].shape[1]
    return np.pad(centred(texts, learned["text_centre"]), ((0, 0), (0, width))) if "text_centre" in learned else None


def vectors(catalog: Catalog, learned: Learned) -> Array | None:
    """Float32 [items, dimensions], of unit length or zero."""
    pictures, texts = catalog.space("picture"), catalog.space("embedding")
    if "picture_axes" not in learned or pictures is None:
        return texts
    pictures = projected(pictures, {name: learned[f"picture_{name}"] for name in ("centre", "axes")})
    if "text_centre" not in learned or texts is None:
        return pictures
    joined = np.empty((catalog.size, texts.shape[1] + pictures.shape[1]), np.float32)
    for rows in (slice(start, start + _BLOCK) for start in range(0, catalog.size, _BLOCK)):
        joined[rows] = unit(np.hstack([centred(texts[rows], learned["text_centre"]), pictures[rows]]))
    return joined
