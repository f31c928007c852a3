"""With `skip_unlabelled`, arrays give what they give once NumPy has removed those rows."""

import logging
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from samples import NAMES, SMALL, matrix

import pageboost
from pageboost import Batch

SKIPPING = SMALL | {"skip_unlabelled": True}
ROWS = 900
KEPT = (np.random.default_rng(1).random(ROWS) < 0.7) & (np.arange(ROWS) >= 150)


def in_batches(batch):
    """The first batch has no label at all."""
    for first in range(0, ROWS, 100):
        yield Batch(*(item if item is None else item[first : first + 100] for item in batch))


FORMS = {
    "dense": lambda batch: batch,
    "masked": lambda batch: batch._replace(data=np.ma.masked_invalid(batch.data)),
    "sparse": lambda batch: batch._replace(data=scipy.sparse.csr_array(batch.data)),
    "generator": in_batches,
    "sparse generator": lambda batch: in_batches(FORMS["sparse"](batch)),
}
BLANKS = {
    "NaN": lambda values: np.where(KEPT, values, np.nan),
    "None": lambda values: np.where(KEPT, values.astype(object), None),
    "masked": lambda values: np.ma.array(values, mask=~KEPT),
}


def outcome(params, make):
    booster = pageboost.train(params, make(), evals={"same": make()})
    return booster.save_raw(), booster.history


def clean(batch, form):
    kept = Batch(*(item if item is None else item[KEPT] for item in batch))
    return FORMS["sparse"](kept) if "sparse" in form else kept


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("blank", BLANKS)
def test_weights_queries_and_margins_follow_their_rows(form, blank, caplog):
    x, y = matrix(ROWS)
    x[~KEPT, 0] = np.inf
    queries = np.arange(ROWS) // 7
    whole = Batch(x, (y > 0) + (y > 3) * 1, 1 + queries % 3, queries, x[:, 2] / 4)
    blanked = Batch(x, *map(BLANKS[blank], whole[1:5]))
    params = {"objective": "rank:ndcg"}
    with caplog.at_level(logging.INFO, "pageboost"):
        found = outcome(SKIPPING | params, lambda: FORMS[form](blanked))
    assert found == outcome(SMALL | params, lambda: clean(whole, form))
    assert caplog.text.count(f"left out {np.sum(~KEPT)} rows") == 2


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("blank", ["None", "masked"])
def test_classes_come_from_the_rows_that_remain(form, blank):
    x, y = matrix(ROWS)
    whole = Batch(x, np.where(KEPT, np.where(y > 0, "up", "down"), "unknown"))
    blanked = Batch(x, BLANKS[blank](whole.label))
    params = {"objective": "binary:logistic"}
    found = outcome(SKIPPING | params, lambda: FORMS[form](blanked))
    assert found == outcome(SMALL | params, lambda: clean(whole, form))


def test_masked_labels_beside_a_table_or_a_file_are_skipped():
    x, y = matrix(ROWS)
    table = pd.DataFrame(x, columns=NAMES)
    table.to_parquet("rows.parquet")
    expected = pageboost.train(SMALL, table[KEPT], label=y[KEPT])
    for data in (table, "rows.parquet"):
        found = pageboost.train(SKIPPING, data, label=BLANKS["masked"](y))
        np.testing.assert_array_equal(found.predict(table), expected.predict(table))


def test_the_remaining_rows_are_copied_a_slice_at_a_time():
    x = np.random.default_rng(0).random((400_000, 20), np.float32)
    y = np.where(x[:, 0] < 0.1, np.nan, x[:, 1])
    tracemalloc.start()
    rows = pageboost.Dataset(x, y, skip_unlabelled=True).rows
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == np.isfinite(y).sum()
    assert peak_bytes < x.nbytes / 8


def test_what_cannot_be_skipped_is_refused():
    x, y = matrix(ROWS)
    gaps, masked = BLANKS["NaN"](y), np.ma.masked_less(y, 0)
    for params, keywords, words in [
        (SMALL, {"label": gaps}, "row 0: the label is not finite.*skip_unlabelled"),
        (SMALL | {"skip_unlabelled": "false"}, {"label": masked}, "masked.*skip_unlabelled"),
        (SKIPPING, {"label": y * np.nan}, "no row has a label"),
        (SKIPPING, {"label": gaps * np.inf}, "not finite.*only rows with a label are counted"),
        (SKIPPING, {"label": gaps, "weight": masked}, "weight has masked values"),
        (SKIPPING, {"label": y, "qid": masked}, "qid has masked values"),
    ]:
        with pytest.raises(pageboost.DataError, match=words):
            pageboost.train(params, x, **keywords)
    with pytest.raises(pageboost.UsageError, match="without a label"):
        pageboost.Dataset(x, skip_unlabelled=True)


def test_data_on_a_gpu_is_refused():
    """The refusal comes before any value is read, so a description of an array is enough."""

    class OnGpu:
        def __init__(self):
            self.__cuda_array_interface__ = {
                "shape": (3, 2),
                "typestr": "<f4",
                "data": (0, False),
                "version": 3,
            }

    with pytest.raises(pageboost.UsageError, match="skip_unlabelled cannot take effect.*GPU"):
        pageboost.Dataset(OnGpu(), [0, np.nan, 1], skip_unlabelled=True)
