"""How popular an item's content says that it will be: ridge regression from its terms and vectors to its fans."""

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.recall.activity import Activity
from warmfeed.recall.catalog import SPACES, Catalog

LEAST, MOST = 50, 30_000  # items to learn from; the newest are taken
DAMPING = 1.5


def learn_appeal(catalog: Catalog, activity: Activity) -> dict[str, Array]:
    """Weights for each field of terms and each space of vectors."""
    from scipy.sparse.linalg import LinearOperator, lsqr

    tried = np.flatnonzero(activity.fans > 0)
    tried = tried[np.argsort(activity.ages(catalog)[tried], kind="stable")[:MOST]]
    if len(tried) < LEAST:
        return {}
    blocks = {field: terms.vectors.take(tried).to_matrix(terms.width) for field, terms in catalog.terms.items()}
    centres = {}
    for name in SPACES:
        if (vectors := catalog.space(name)) is not None:
            centres[name] = vectors[tried].mean(axis=0)
            blocks[name] = vectors[tried] - centres[name]
    cuts = np.cumsum([block.shape[1] for block in blocks.values()])
    if not cuts[-1]:
        return {}
    # Tastes drift, so newer items count for more.
    trust = np.exp2(-2 * np.arange(len(tried)) / len(tried)).astype(np.float32)
    fans = np.log(activity.fans[tried])

    def forward(weights: Array) -> Array:
        parts = np.split(weights.astype(np.float32), cuts[:-1])
        return trust * sum(block @ part for block, part in zip(blocks.values(), parts, strict=True))

    def backward(errors: Array) -> Array:
        return np.concatenate([block.T @ (trust * errors).astype(np.float32) for block in blocks.values()])

    design = LinearOperator((len(tried), cuts[-1]), forward, backward, dtype=np.float32)
    weights = lsqr(design, trust * (fans - np.average(fans, weights=trust**2)), damp=DAMPING, iter_lim=30)[0]
    learned = dict(zip(blocks, np.split(weights.astype(np.float32), cuts[:-1]), strict=True))
    return learned | {"offset": np.array([sum(centre @ learned[name] for name, centre in centres.items())], "f4")}


def predict_appeal(learned: dict[str, Array], catalog: Catalog) -> Array:
    """Log fans [items], less their mean."""
    appeal = np.zeros(catalog.size) - learned.get("offset", 0)
    for name, weights in learned.items():
        if name in catalog.terms:
            terms = catalog.terms[name].vectors
            known = np.pad(weights, (0, catalog.terms[name].width - len(weights)))
            appeal += terms.sums(terms.values * known[terms.columns])
        elif (vectors := catalog.space(name)) is not None:
            appeal += vectors @ weights
    return np.clip(appeal, -10, 10)
