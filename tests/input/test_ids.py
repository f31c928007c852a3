"""Which columns `--id` may name, and the text that typed ids and kept columns get."""

import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from page_reader import PageFile
from program import write


def test_ids_are_no_features_in_training(pageboost):
    write("data.csv", "a,x,b,y\n1,1,5,0\n2,2,6,8\n")
    model = pageboost.train("data.csv --label y --id a,b --drop b --rounds 1")
    assert json.loads(model)["learner"]["feature_names"] == ["x"]
    pageboost("pack data.csv --label y --id a -o data.pgb")
    pageboost.refuses("train data.pgb --id a,b -o out", "--id names a feature", status=2)
    pageboost.refuses("train data.csv --label y --id a,y -o out", "already has a use", status=2)


@pytest.mark.parametrize(
    ("text", "column", "ids"),
    [
        ("z,x\n7,1\n7,2\n", "x", [1, 2]),
        ("1,7\n2,7\n", "0", [1, 2]),
        ("5,1,7\n6,2,7\n", "0", [5, 6]),
        ("1,7,0,0\n2,7,0,8\n", "0", [1, 2]),
    ],
)
def test_an_id_may_be_a_feature_in_prediction(pageboost, text, column, ids):
    write("data.csv", "x,z,w,y\n1,7,0,0\n2,7,0,8\n")
    pageboost.train("data.csv --label y --drop w --rounds 1 --eta 1 --lambda 0")
    write("new.csv", text)
    assert pageboost.predict(f"new.csv --id {column}").tolist() == [[ids[0], 0], [ids[1], 8]]


def test_arrow_casts_a_kept_cell_back_to_its_value(parquet):
    random = np.random.default_rng(0)
    ticks = random.integers(-(2**62), 2**62, 50)
    doubles = random.normal(size=47) * 10.0 ** random.integers(-300, 300, 47)
    columns = {
        "long": pa.array(ticks),
        "double": pa.array([*doubles, 2.0**62, -0.0, np.inf]),
        "float": pa.array(random.normal(size=50) * 1e9, pa.float32()),
        "naive": pa.array(ticks, pa.timestamp("ns")),
        "zoned": pa.array(ticks // 1000, pa.timestamp("us", "Asia/Tokyo")),
        "date": pa.array((ticks % 40_000).astype(np.int32), pa.date32()),
        "decimal": pa.array([Decimal(int(t)) / 10**4 for t in ticks], pa.decimal128(30, 4)),
        "bool": pa.array(ticks > 0),
        "text": pa.array([f" {t} " for t in ticks]),
    }
    pq.write_table(pa.table({**columns, "x": np.arange(50), "y": ticks % 2}), "data.parquet")
    names = ",".join(columns)
    parquet(f"pack data.parquet --label y --id {names} --keep {names} -o data.pgb")
    for name, cells in PageFile("data.pgb").kept.items():
        assert pa.array(cells).cast(columns[name].type).equals(columns[name]), name


def test_an_id_is_not_cut_at_a_zero_byte(parquet):
    pq.write_table(pa.table({"id": [b"a\0b", b"a\0c"], "x": [1, 2], "y": [0, 1]}), "data.parquet")
    parquet.train("data.parquet --label y --id id --rounds 1")
    parquet.refuses("predict model.json data.parquet --id id", "row 1", "zero byte", "--id")
