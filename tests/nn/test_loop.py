from dataclasses import replace

import numpy as np
import pytest
import torch

from warmfeed import ModelError
from warmfeed.nn import loop
from warmfeed.nn.loop import Plan, fit, seeded

POINTS = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)


class Line(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.line, self.dropout = torch.nn.Linear(3, 1), torch.nn.Dropout(0.05)

    def forward(self, points):
        return (self.line(self.dropout(points))[:, 0] - points[:, 0]).square().mean()


def trained(plan):
    with seeded(1):
        fit(module := Line(), plan)
    return module.line.weight.detach().numpy()[0]


def test_an_interrupted_run_resumes_and_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "REPORT_SECONDS", 0)
    plan, asked = Plan("line", [np.arange(at % 4, 64, 4) for at in range(40)], lambda r: {"points": POINTS[r]}, 0.2), []

    def interrupted(rows):
        asked.append(rows)
        if len(asked) == 25:
            raise KeyboardInterrupt
        return plan.inputs(rows)

    with pytest.raises(KeyboardInterrupt):
        trained(replace(plan, inputs=interrupted, checkpoints=tmp_path))
    resumed = trained(replace(plan, inputs=interrupted, checkpoints=tmp_path))
    assert len(asked) == 41
    assert np.array_equal(resumed, trained(plan))
    assert np.allclose(resumed, [1, 0, 0], atol=0.15)


def test_a_loss_that_is_no_number_is_an_error():
    with pytest.raises(ModelError, match="diverged"):
        trained(Plan("line", [np.arange(4)], lambda rows: {"points": POINTS[rows] * np.nan}, 0.1))
