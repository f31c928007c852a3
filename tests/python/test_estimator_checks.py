"""scikit-learn's own checks of an estimator."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from pageboost import PageBoostClassifier, PageBoostRanker, PageBoostRegressor


class RankerOfOneQuery(PageBoostRanker):
    """A ranker that puts all rows in one query, since scikit-learn's checks pass no qid."""

    def fit(self, X, y):
        rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        return super().fit(X, y, qid=np.zeros(rows))

    def score(self, X, y):
        return super().score(X, y, qid=np.zeros(len(np.asarray(y))))


QUICK = {"n_estimators": 10, "device": "cpu", "n_jobs": 1}


def expected_failures(estimator):
    if isinstance(estimator, PageBoostClassifier):
        return {}
    reason = "gradients are rounded at random by row number, so the two do not agree to 1e-7"
    kinds = ("dense", "sparse")
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@parametrize_with_checks(
    [PageBoostClassifier(**QUICK), PageBoostRegressor(**QUICK), RankerOfOneQuery(**QUICK)],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_check(estimator, check):
    check(estimator)
