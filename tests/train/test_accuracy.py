"""On public data, test loss is within 2% of XGBoost's, measured as bench/accuracy.py does it."""

from functools import partial

import pytest
from accuracy import fold_losses
from accuracy_tasks import PUBLIC
from accuracy_trainers import with_pageboost, with_xgboost
from program import PUBLIC_DATA, needs_public_data

pytestmark = [pytest.mark.unsanitized, needs_public_data]


@pytest.mark.parametrize("task", PUBLIC, ids=lambda task: task.data)
def test_loss_is_within_two_percent_of_xgboosts(executable, task):
    frame = task.load(PUBLIC_DATA)
    ours = fold_losses(partial(with_pageboost, executable), task, frame).mean()
    assert ours == pytest.approx(fold_losses(with_xgboost, task, frame).mean(), rel=0.02)
