"""Dates, text and 64-bit ids read the same from every source, and doubtful columns warn."""

import datetime as dt
import zoneinfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from page_reader import PageFile
from samples import trees

import pageboost as pgb

EXACT = {"eta": 1, "lambda": 0, "min_child_weight": 0, "device": "cpu"}
# Includes times near 1970, where float32 days are precise enough to resolve fractions of a second.
MILLISECONDS = np.array([-86_400_001, -1, 0, 1500, 43_200_000, 1_709_208_000_250, 4 * 10**12])
Y = np.arange(len(MILLISECONDS) + 1.0)


def model_of(data, label=Y, **params):
    return pgb.train(EXACT | params, data, 1, label=label)


def with_null(values, kind):
    return np.append(values.astype(kind), np.array(["NaT"], kind))


def saved(write, path):
    write(path)
    return path


def time_sources(times):
    """Yields, in each kind of source, a column `a` of `times` (the last missing) and a label."""
    frame = pd.DataFrame({"a": times, "y": Y})
    column = pa.array(times, from_pandas=True)
    yield frame
    yield pl.from_pandas(frame)
    yield frame.astype({"a": object})
    yield frame.astype({"a": "category"})
    yield frame.astype({"a": f"{times.dtype.kind}8[ns]"})
    yield pa.table({"a": column.dictionary_encode(), "y": Y})
    yield duckdb.from_df(frame)
    yield saved(frame.to_parquet, "t.parquet")
    yield saved(lambda path: frame.to_csv(path, index=False), "t.csv")
    yield pd.read_csv("t.csv")
    yield frame.assign(a=frame.a.map(lambda time: time.isoformat(), na_action="ignore"))


@pytest.mark.parametrize(("kind", "unit"), [("M8[ms]", 86_400_000), ("m8[ms]", 1000)])
def test_times_have_the_same_bits_from_every_source(kind, unit):
    times = with_null(MILLISECONDS, kind)
    expected = model_of(np.append(MILLISECONDS / unit, np.nan)[:, None])
    for source in time_sources(times):
        assert trees(model_of(source, "y")) == trees(expected), source
    for matrix in (times[:, None], pd.DataFrame(times).astype(object).to_numpy()):
        assert trees(model_of(matrix)) == trees(expected)
        assert_allclose(expected.predict(matrix), Y, atol=1e-6)


def test_a_zone_changes_no_moment():
    times = pd.Series(with_null(MILLISECONDS, "M8[ms]"), name="a")
    zoned = times.dt.tz_localize("UTC").dt.tz_convert(zoneinfo.ZoneInfo("Asia/Kolkata")).to_frame()
    zoned.assign(y=Y).to_csv("t.csv", index=False)
    expected = trees(model_of(times.to_frame()))
    for source in (zoned, zoned.astype(object), zoned.astype(object).to_numpy()):
        assert trees(model_of(source)) == expected
    assert trees(model_of("t.csv", "y")) == expected


def test_days_in_any_form_are_numbers():
    months = np.arange("2024-01", "2024-09", dtype="M8[M]")
    dates = months.astype("M8[D]")
    expected = trees(model_of(dates.astype(float)[:, None]))
    pq.write_to_dataset(pa.table({"a": dates, "y": Y}), "parts", partition_cols=["a"])
    assert trees(model_of("parts", "y")) == expected
    for values in (months, dates, dates.tolist()):
        assert trees(model_of({"a": values})) == expected
    assert trees(model_of(months[:, None])) == expected


def test_a_date_before_a_time_does_not_cut_it_short():
    mixed = pd.DataFrame({"a": [dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 12)]}, dtype=object)
    assert_allclose(model_of(mixed, [0, 1]).predict(mixed), [0, 1], atol=1e-6)


def test_dates_as_categories_match_by_value():
    texts = ["2024-01-01", "2024-01-02T10:00:00Z", "2024-01-03"]
    typed = pd.DataFrame({"a": pd.to_datetime(texts, format="ISO8601", utc=True)})
    for trained, asked in [({"a": texts}, typed), (typed, {"a": texts})]:
        model = model_of(trained, [0, 1, 2], categorical="a")
        assert_allclose(model.predict(asked), [0, 1, 2], atol=1e-6)


def test_every_unusable_column_is_named_at_once():
    table = pa.table({"tags": [["a"]], "sold": ["31/12/2024"], "point": [{"u": 1}], "y": [0]})
    with pytest.raises(pgb.DataError, match=r"\(tags\).*point \(structs\), sold \(such as"):
        pgb.Dataset(table, "y")
    with pytest.raises(pgb.DataError, match="columns 'a', 'b' hold objects of several types"):
        pgb.Dataset({"a": [1, "x"], "b": [dt.date.min, 2]}, [0, 1])


def test_texts_that_spell_missing_stay_apart():
    table = pa.table({"a": ["NA", "", None, "None", "US"], "y": Y[:5]})
    pyarrow.csv.write_csv(table, "arrow.csv")
    pl.from_arrow(table).write_csv("polars.csv")
    pq.write_table(table, "t.parquet")
    sources = [table, table.to_pandas(), "arrow.csv", "polars.csv", "t.parquet"]
    for trained in sources:
        model = model_of(trained, "y")
        for asked in [*sources, table.to_pandas()[["a"]].to_numpy()]:
            assert_allclose(model.predict(asked), Y[:5], atol=1e-6)


@pytest.mark.parametrize(
    "ids", [2**62 + np.arange(4), np.uint64(2**64 - 5) + np.arange(4, dtype="u8")]
)
def test_64_bit_ids_stay_exact(ids):
    frame = pd.DataFrame({"a": ids, "y": Y[:4]})
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    data = pgb.Dataset(frame, "y", categorical="a")
    sources = [frame, pl.from_pandas(frame), [frame[:1], frame[1:]], "t.csv", "t.parquet"]
    model = pgb.train(EXACT, data, 1, evals={str(i): s for i, s in enumerate(sources)})
    assert all(scores["rmse"][0] < 1e-6 for scores in model.history.values())
    for source in [*sources, ids[:, None]]:
        assert_allclose(model.predict(source), Y[:4], atol=1e-6)

    queries = frame.assign(x=1.0)
    train = pgb.pack(queries, "train.pgb", label="y", qid="a")
    pgb.pack(queries, "valid.pgb", like=train)
    assert PageFile("train.pgb").groups == PageFile("valid.pgb").groups == 4


@pytest.mark.parametrize("ids", [[-7, 2**62], ["-7", "süd"], [1.0, 1.5]])
def test_a_query_has_one_hash_from_arrays_and_tables(ids):
    pgb.pack(np.ones((2, 1)), "arrays.pgb", label=[0, 1], qid=ids)
    pgb.pack({"x": [1, 1]}, "table.pgb", label=[0, 1], qid=ids)
    arrays, table = PageFile("arrays.pgb"), PageFile("table.pgb")
    assert arrays.first_group_id == table.first_group_id != 0
    assert arrays.last_group_id == table.last_group_id != table.first_group_id


@pytest.mark.parametrize("kind", [int, str])
def test_arrays_with_a_query_that_comes_back_late_are_refused(kind):
    ids = np.array([*range(50_000), 40_000]).astype(kind)
    with pytest.raises(pgb.DataError, match=r"row 50000: .* row 40000"):
        pgb.Dataset(scipy.sparse.eye(len(ids), 2), np.zeros(len(ids)), qid=ids)


def test_a_total_row_is_refused_in_frames_and_arrays():
    frame = pd.DataFrame({"x": np.arange(9.0), "y": np.arange(11.0, 20)})
    frame.loc["Total"] = frame.sum()
    for data in (frame[["x"]], frame[["x"]].to_numpy()):
        with pytest.raises(pgb.DataError, match="looks like a total"):
            pgb.Dataset(data, frame.y)


def test_many_unseen_categories_bring_a_warning(recwarn):
    known = pd.DataFrame({"shop": ["ash", "elm"] * 20, "town": ["Ayr", None] * 20, "y": 0.5})
    data = pgb.Dataset(known.assign(y=[0, 1] * 20), "y")
    model = pgb.train(EXACT, data, 1)
    expected = model.predict(known)
    model.predict(known.assign(shop=["oak", *known.shop[1:]]))
    assert not recwarn.list
    with pytest.warns(pgb.Warning, match="'town' .* 20 of its 20 values.* 'AYR'"):
        assert_array_equal(model.predict(known.replace("Ayr", "AYR")), expected)
    with pytest.warns(pgb.Warning, match="'shop'"):
        pgb.train(EXACT, data, 1, evals={"v": known.replace("ash", "oak")})
    packed = pgb.Dataset(known.replace("ash", "oak"), like=data)
    with pytest.warns(pgb.Warning, match="column shop"):
        pgb.train(EXACT, data, 1, evals={"v": packed})


def test_dates_where_training_had_plain_numbers_bring_a_warning(recwarn):
    dated = pd.DataFrame({"day": pd.to_datetime([10, 20] * 20, unit="D")})
    numbered = pd.DataFrame({"day": [10, 20] * 20})
    labels = [0, 1] * 20
    assert_array_equal(pgb.Booster(pgb.train(EXACT, (dated, labels), 1)).predict(dated), labels)
    assert not recwarn.list
    for later in [dated, dated.astype(str)]:
        with pytest.warns(pgb.Warning, match="'day' has dates"):
            assert_array_equal(pgb.train(EXACT, (numbered, labels), 1).predict(later), labels)


def test_the_first_word_among_numbers_is_named():
    cells = [str(number / 4) for number in range(3000)] + ["1,5", "unknown"]
    with pytest.warns(pgb.Warning, match=r"'price' is text.* '1,5' .*row 3001"):
        pgb.Dataset({"price": cells}, np.zeros(len(cells)))


def test_a_declared_category_stays_one_whatever_it_looks_like():
    for names in [["16:10", "4:3"], ["2024-01-01", "2024-01-02"]]:
        frame = pd.DataFrame({"c": pd.Categorical(names * 20)})
        model = pgb.train(EXACT, (frame, [0, 1] * 20), 1)
        assert b'"feature_types":["c"]' in model.save_raw()


def test_timestamps_after_a_batch_of_dates_keep_their_time():
    days = pd.DataFrame({"t": pd.to_datetime(["2024-01-01"] * 2).date, "y": 0})
    hours = pd.DataFrame({"t": pd.to_datetime(["2024-01-02T01", "2024-01-02T13"]), "y": [1, 2]})
    assert_array_equal(pgb.train(EXACT, [days, hours], 1, label="y").predict(hours), [1, 2])


def test_xgboosts_categories_that_differ_by_padding_alone_are_refused():
    def frame_of(*names):
        return pd.DataFrame({"c": pd.Categorical(names * 20)})

    padded, twins = frame_of(" a", " b"), frame_of(" a", "a")
    peer = xgboost.train({}, xgboost.DMatrix(padded, [0, 1] * 20), 1)
    more = pgb.train(EXACT, pgb.Dataset(padded, [0, 1] * 20), 1, xgb_model=peer)
    assert_array_equal(more.predict(padded, iteration_range=(0, 1)), peer.inplace_predict(padded))
    peer = xgboost.train({}, xgboost.DMatrix(twins, [0, 1] * 20), 1)
    with pytest.raises(pgb.DataError, match="differ only by the spaces"):
        pgb.Booster(peer).predict(twins)
