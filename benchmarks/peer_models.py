"""The RecTools models that Warmfeed is compared with, and the settings tried for each."""

from collections.abc import Iterator

from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender, TFIDFRecommender
from pytorch_lightning import seed_everything
from rectools.models import EASEModel, ImplicitALSWrapperModel, ImplicitItemKNNWrapperModel, SASRecModel
from rectools.models.base import ModelBase

SOFTMAX_CATALOGUE = 5_000  # a full softmax scores every item at every step
EASE_CATALOGUE = 10_000  # EASE inverts a dense items x items matrix


def peer_models(peer: str, catalogue: int, epochs: int) -> Iterator[tuple[str, ModelBase]]:
    """Unfitted models, each with its setting in words; none if the catalogue is too large for this peer."""
    match peer:
        case "item-knn":
            for weighting in (CosineRecommender, TFIDFRecommender, BM25Recommender):
                name = weighting.__name__.removesuffix("Recommender")
                yield f"{name}, 200 neighbours", ImplicitItemKNNWrapperModel(weighting(K=200))
        case "ials":
            for factors, penalty, alpha in ((16, 1, 1), (32, 10, 10), (128, 100, 30)):
                solver = AlternatingLeastSquares(factors, penalty, alpha, use_gpu=False, random_state=0)
                model = ImplicitALSWrapperModel(solver, recommend_use_gpu_ranking=False)
                yield f"{factors} factors, penalty {penalty}, alpha {alpha}", model
        case "ease" if catalogue < EASE_CATALOGUE:
            for penalty in (50, 500):
                yield f"penalty {penalty}", EASEModel(regularization=penalty, recommend_use_gpu_ranking=False)
        case "sasrec":
            loss = "softmax" if catalogue < SOFTMAX_CATALOGUE else "sampled_softmax"
            yield f"{loss}, epochs: {epochs}", _sasrec(loss, epochs)


def _sasrec(loss: str, epochs: int) -> SASRecModel:
    seed_everything(0, verbose=False)
    return SASRecModel(
        n_factors=64,
        n_blocks=1,
        session_max_len=12,
        dropout_rate=0.3,
        lr=0.004,
        epochs=epochs,
        loss=loss,
        n_negatives=128,
        recommend_torch_device="cpu",
        verbose=0,  # anything higher makes Lightning write log files
    )
