"""The trees that give the chance of a click on what is shown, with what was shown and not liked as their negatives."""

from __future__ import annotations

import numpy as np

from warmfeed.numerics.forest import BOOSTING, Forest
from warmfeed.ranking.examples import Examples
from warmfeed.ranking.showings import Showings

LEAST, LEAST_CHECKED = 30, 2  # liked, and as many not
TREES = {"objective": "binary", "metric": "binary_logloss", "learning_rate": 0.06, "max_bin": 63, "lambda_l2": 30.0}
HABITS = {"num_leaves": 12, "min_data_in_leaf": 300, "feature_fraction": 0.5, "extra_trees": True}
TASTES = {"num_leaves": 6, "min_data_in_leaf": 150, "feature_fraction": 0.3}
SHOWINGS_PER_TREE = 400
EFFECT, STAIRS = 0.8, {"objective": "l2", "learning_rate": 1, "max_bin": 255, "lambda_l2": 0}  # a line, as trees


def fit_clicks(examples: Examples, threads: int) -> Forest | None:
    """Over `Features.for_clicks`. The first trees read habits alone, which the whole log can teach.

    The others correct those by the channels' scores, which are known only in the holdout's windows.
    """
    import lightgbm

    if not (examples.impressions and examples.showings and examples.checked_showings):
        return None
    everything, shown, checked = map(
        Showings.stack, (examples.impressions, examples.showings, examples.checked_showings)
    )
    if any(
        min(np.bincount(some.liked, minlength=2)) < least for some, least in ((shown, LEAST), (checked, LEAST_CHECKED))
    ):
        return None
    settings, count = BOOSTING | TREES | {"num_threads": threads}, len(everything.liked) // SHOWINGS_PER_TREE
    # Left to themselves, the trees favour what tells who is shown an item, which does not order one user's items.
    usual = np.log((everything.liked.sum() + 1) / ((~everything.liked).sum() + 1))
    data = lightgbm.Dataset(everything.features[:1].T, usual + EFFECT * everything.features[0])
    effect = Forest.of(lightgbm.train(settings | STAIRS, data, 3))
    data = lightgbm.Dataset(everything.features.T, everything.liked, init_score=effect.predict(everything.features))
    habits = Forest.joined([effect, Forest.of(lightgbm.train(settings | HABITS, data, int(np.clip(count, 1, 400))))])
    habits = habits._replace(feature=habits.feature + np.int32(len(shown.features) - len(everything.features)))

    data = lightgbm.Dataset(shown.features.T, shown.liked, init_score=habits.predict(shown.features))
    check = data.create_valid(checked.features.T, checked.liked, init_score=habits.predict(checked.features))
    stop = lightgbm.early_stopping(20, verbose=False, min_delta=2e-4)
    tastes = lightgbm.train(settings | TASTES, data, 300, valid_sets=[check], callbacks=[stop])
    return Forest.joined([habits, Forest.of(tastes)])
