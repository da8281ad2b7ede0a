import lightgbm
import numpy as np
import pytest

from warmfeed.numerics.forest import LEAVES, Forest

RANDOM = np.random.default_rng(0)
FEATURES = np.vstack([RANDOM.normal(size=(3, 1500)), RANDOM.integers(-2, 3, (2, 1500))]).astype(np.float32)
TARGET = FEATURES[0] * FEATURES[3] + np.sin(3 * FEATURES[1]) + (FEATURES[4] > 0)


def booster(target=TARGET, leaves=LEAVES):
    settings = {"num_leaves": leaves, "min_data_in_leaf": 5, "use_missing": False, "verbosity": -1, "num_threads": 1}
    return lightgbm.train(settings, lightgbm.Dataset(FEATURES.T, target), 15)


@pytest.fixture(scope="module")
def trees():
    return booster()


@pytest.mark.parametrize("count", [1, 63, 64, 257, 1500])
def test_predictions_equal_lightgbms(trees, count):
    some = FEATURES[:, :count]
    assert Forest.of(trees).predict(some) == pytest.approx(trees.predict(some.T), abs=1e-5)


@pytest.mark.parametrize("model", [lambda: booster(leaves=2), lambda: booster(np.ones(1500))], ids=["stumps", "a leaf"])
def test_the_smallest_trees_predict_as_lightgbms(model):
    model = model()
    assert Forest.of(model).predict(FEATURES) == pytest.approx(model.predict(FEATURES.T), abs=1e-5)


def test_values_at_and_beside_a_threshold_go_the_same_way(trees):
    forest = Forest.of(trees)
    real = np.isfinite(forest.threshold) & (abs(forest.threshold) > 1e-30)  # LightGBM rounds smaller values to 0
    for toward in (-np.inf, None, np.inf):
        edges = forest.threshold[real] if toward is None else np.nextafter(forest.threshold[real], np.float32(toward))
        features = FEATURES[:, : len(edges)].copy()
        features[forest.feature[real], np.arange(len(edges))] = edges
        assert forest.predict(features) == pytest.approx(trees.predict(features.T), abs=1e-5)


def test_no_candidates_give_no_scores(trees):
    assert Forest.of(trees).predict(FEATURES[:, :0]).shape == (0,)


def test_forests_are_joined_rescaled_and_blinded_without_training(trees):
    forest, blind = Forest.of(trees), np.array([True, False, False, True, False])
    scores = forest.predict(FEATURES)
    assert Forest.joined([forest, forest.rescaled(2, -1)]).predict(FEATURES) == pytest.approx(3 * scores - 1, abs=1e-4)
    assert np.array_equal(forest.blind_to(blind).predict(FEATURES), forest.predict(FEATURES * ~blind[:, None]))
