"""Small vector spaces for items, by linear algebra alone."""

from collections.abc import Callable, Mapping

import numpy as np

from warmfeed.numerics.rows import Array, Rows

RIDGE_STEPS = 20
SAMPLE = 50_000  # vectors from which a covariance is taken


def unit(vectors: Array) -> Array:
    """Float32 rows of length 1; rows of zeros stay so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return np.ascontiguousarray(vectors / np.maximum(lengths, 1e-9), np.float32)


def centre_of(vectors: Array) -> Array:
    """The mean of the rows that are not zero, drawn toward zero if they are few."""
    return vectors.sum(axis=0, dtype=np.float32) / np.float32(np.count_nonzero(vectors.any(axis=1)) + 5)


def centred(vectors: Array, centre: Array) -> Array:
    """Unit rows around a centre; rows of zeros stay so."""
    return unit((vectors - centre) * vectors.any(axis=1, keepdims=True))


def principal_axes(vectors: Array, dimensions: int) -> dict[str, Array]:
    """A centre [in] and the main axes [in, out]. With few vectors, nothing is dropped and little is centred."""
    given = vectors[vectors.any(axis=1)]
    given = given[:: len(given) // SAMPLE + 1]
    centre = centre_of(given)
    if len(given) < 4 * dimensions or vectors.shape[1] <= dimensions:
        return {"centre": centre, "axes": np.eye(vectors.shape[1], dtype=np.float32)}
    _, axes = np.linalg.eigh(np.cov(given, rowvar=False))
    return {"centre": centre, "axes": np.ascontiguousarray(axes[:, -dimensions:], np.float32)}


def projected(vectors: Array, space: Mapping[str, Array]) -> Array:
    """Unit rows along a space's `axes`, around its `centre`; rows of zeros stay so."""
    return unit((vectors @ space["axes"] - space["centre"] @ space["axes"]) * vectors.any(axis=1, keepdims=True))


def co_liked_axes(vectors: Array, together: Rows, dimensions: int) -> dict[str, Array]:
    """The axes along which linked items agree most for their spread (canonical correlation), or none if few link."""
    from scipy.linalg import eigh

    given: Array = np.asarray(vectors.any(axis=1))
    links = together.where(given[together.owners] & given[together.columns]).to_matrix(len(vectors))
    links = links + links.T
    degrees = links.sum(axis=1)
    if np.count_nonzero(degrees) < 4 * dimensions:
        return {}
    centre = degrees @ vectors / degrees.sum()
    centred = vectors - centre
    spread = (centred * degrees[:, None]).T @ centred
    ridge = (0.1 * np.trace(spread) / len(spread) + 1e-6) * np.eye(len(spread))
    agreement, axes = eigh(centred.T @ (links @ centred), spread + ridge)
    axes = (axes * np.maximum(agreement, 0))[:, -dimensions:]
    return {"centre": centre.astype(np.float32), "axes": np.ascontiguousarray(axes, np.float32)}


def spectral_factors(together: Rows, dimensions: int) -> Array:
    """The leading eigenvectors [items, dimensions] of the normalised link graph, by subspace iteration."""
    links = together.to_matrix(together.height)
    links = links + links.T
    degrees = links.sum(axis=1)
    if np.count_nonzero(degrees) < 4 * dimensions:
        return np.zeros((together.height, 0), np.float32)
    # The added degree keeps small islands of items from taking up the leading vectors.
    scale = ((degrees + degrees[degrees > 0].mean()) ** -0.5).astype(np.float32)[:, None]
    basis = np.random.default_rng(0).standard_normal((together.height, dimensions + 16), np.float32)
    for _ in range(5):
        for _ in range(3):
            basis = scale * (links @ (scale * basis)) + np.float32(0.2) * basis
        basis = np.linalg.qr(basis)[0]
    values, turn = np.linalg.eigh(basis.T @ (scale * (links @ (scale * basis))))
    return unit((basis @ (turn * np.maximum(values, 0) ** 2))[:, -dimensions:] * (degrees > 0)[:, None])


def ridge_duals(
    kernel: Callable[[Array], Array], targets: Array, trust: Array, ridge: float, steps: int = RIDGE_STEPS
) -> Array:
    """Weights [items, dimensions] whose product with a kernel predicts `targets`, by a few conjugate gradient steps."""
    root = np.sqrt(trust)[:, None]
    duals, residual = np.zeros_like(targets), targets * root
    direction, size = residual.copy(), (residual**2).sum(axis=0) + np.float32(1e-20)
    for _ in range(steps):
        bent = root * kernel(root * direction) + np.float32(ridge) * direction
        step = size / ((direction * bent).sum(axis=0) + np.float32(1e-20))
        duals += step * direction
        residual -= step * bent
        size, before = (residual**2).sum(axis=0) + np.float32(1e-20), size
        direction = residual + size / before * direction
    return duals * root
