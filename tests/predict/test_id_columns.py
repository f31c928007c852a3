"""Ids lead the predictions, and keep their types in Parquet, from tables and from page files."""

import io
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from program import write


@pytest.fixture
def model(pageboost):
    write("data.csv", "x,y\n1,0\n2,8\n3,4\n")
    pageboost.train("data.csv --label y --rounds 1 --eta 1 --lambda 0")


pytestmark = pytest.mark.usefixtures("model")


def write_parquet(path, **ids):
    rows = len(next(iter(ids.values())))
    pq.write_table(pa.table({**ids, "x": 1 + np.arange(rows) % 3, "y": [0] * rows}), path)


def predict(parquet, arguments):
    parquet(f"predict model.json {arguments} -o out.parquet")
    return pq.read_table("out.parquet")


def typed_columns():
    """Each column has two awkward values and a null."""
    integers = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
    values = {name: (name, [np.iinfo(name).min, np.iinfo(name).max]) for name in integers}
    values |= {
        "half": (pa.float16(), [np.float16(0.1), np.float16(65504)]),
        "float": (pa.float32(), [0.1, 3e38]),
        "double": (pa.float64(), [0.1 + 0.2, -np.inf]),
        "bool": (pa.bool_(), [True, False]),
        "string": (pa.string(), [" =A1 ", ""]),
        "digits": (pa.large_string(), ["1", "2"]),
        "view": (pa.string_view(), ["Zoë", "more than twelve bytes"]),
        "binary": (pa.binary(), [b"\xff\x01", b""]),
        "date": (pa.date32(), [-1, 20_000]),
        "naive": (pa.timestamp("ns"), [-1, 2**62 + 1]),
        "zoned": (pa.timestamp("ms", "Asia/Tokyo"), [0, 1_700_000_000_123]),
        "decimal": (pa.decimal128(30, 4), [Decimal("-0.005"), Decimal(10**25 + 1)]),
        "narrow": (pa.decimal32(5, 2), [Decimal("999.99"), Decimal(0)]),
        "wide": (pa.decimal256(70, 0), [Decimal(-(10**69) - 1), Decimal(0)]),
        "uuid": (pa.uuid(), [uuid.UUID(int=3**80).bytes, bytes(16)]),
    }
    return {name: pa.array([one, None, two], kind) for name, (kind, [one, two]) in values.items()}


def test_ids_keep_their_types_from_a_table_and_from_a_page_file(parquet):
    ids = typed_columns()
    write_parquet("ids.parquet", **dict(reversed(ids.items())))
    names = ",".join(ids)
    table = predict(parquet, f"ids.parquet --id {names},x")
    wanted = pa.table({**ids, "x": [1, 2, 3], "prediction": pa.array([0, 8, 4], pa.float32())})
    assert table.schema == wanted.schema
    assert table.equals(wanted)

    parquet(
        f"pack ids.parquet --label y --like model.json --drop {names} --keep x,{names} -o ids.pgb"
    )
    parquet(f"predict model.json ids.pgb --id {names},x -o packed.parquet")
    assert Path("packed.parquet").read_bytes() == Path("out.parquet").read_bytes()


def test_other_types_become_their_values_or_text(parquet):
    coded = pa.array([5, None]).dictionary_encode()
    lasted = pa.array([93_600_500, None], pa.duration("ms"))
    words = pa.array(["b", "a"]).dictionary_encode()
    write_parquet("ids.parquet", coded=coded, words=words, lasted=lasted, none=pa.nulls(2))
    table = predict(parquet, "ids.parquet --id coded,words,lasted,none")
    assert table.drop_columns("prediction").to_pydict() == {
        "coded": [5, None],
        "words": ["b", "a"],
        "lasted": ["26:00:00.5", None],
        "none": [None, None],
    }


def test_csv_tells_a_null_from_an_empty_string(parquet):
    write_parquet("ids.parquet", name=["", None], number=[None, 7])
    text = parquet("predict model.json ids.parquet --id number,name").stdout
    assert text == 'number,name,prediction\n,"",0\n7,,8\n'


def test_text_ids_are_integers_only_if_no_character_is_lost(parquet):
    plain = ["0", "-9223372036854775808", "9223372036854775807"]
    odd = ["007", "-0", "+1", "1.0", "1e3", "0x1", "9223372036854775808", "-", "NA"]
    ids = {"whole": [*plain, ""]} | {f"odd{i}": [*plain, last] for i, last in enumerate(odd)}
    pd.DataFrame({**ids, "x": 1, "y": 0}).to_csv("ids.csv", index=False)
    names = ",".join(ids)
    parquet(f"pack ids.csv --label y --like model.json --drop {names} --keep {names} -o ids.pgb")
    for source in "ids.csv", "ids.pgb":
        table = predict(parquet, f"{source} --id {names}").drop_columns("prediction")
        assert table.to_pydict() == ids | {"whole": [*map(int, plain), None]}


def test_scores_join_a_partitioned_folder_on_its_keys(parquet):
    rows = 30_000
    table = pd.DataFrame({"month": np.arange(rows) % 2, "x": 1 + np.arange(rows) % 3})
    table = table.assign(zip=np.where(table.x == 1, "01234", "98765"), key=np.arange(rows) // 2)
    table["note"] = [f"note {row}" * (row % 5) for row in range(rows)]
    table.to_parquet("parts", partition_cols=["month", "zip"])
    scores = predict(parquet, "parts --id month,key,zip,note --host-memory 24M").to_pandas()
    joined = table.merge(scores, on=["month", "key", "zip", "note"], validate="1:1")
    assert len(joined) == rows
    assert (joined.prediction == joined.x.map({1: 0, 2: 8, 3: 4})).all()


def test_several_inputs_share_a_column_only_if_their_types_agree(parquet):
    keys = {"a": pa.array([1, None], pa.int32()), "b": [3, 4], "c": [2**40], "d": ["007"]}
    for name, key in keys.items():
        write_parquet(f"{name}.parquet", key=key)
        parquet(
            f"pack {name}.parquet --label y --like model.json --drop key --keep key -o {name}.pgb"
        )
    table = predict(parquet, "a.pgb b.pgb b.parquet --id key")
    assert table["key"].equals(pa.chunked_array([[1, None, 3, 4, 3, 4]], pa.int32()))
    job = "predict model.json a.pgb {} --id key -o out.parquet"
    parquet.refuses(job.format("c.pgb"), "'key'", "does not fit", str(2**40))
    parquet.refuses(job.format("d.pgb"), "'key' has another type in d.pgb")
    assert parquet("predict model.json c.pgb d.pgb --id key").stdout.endswith("\n007,0\n")
    parquet.refuses("predict model.json a.pgb --id key,x", "no column 'x'", "--keep", status=2)


def test_an_id_that_is_not_utf8_is_refused_in_parquet(parquet):
    Path("ids.csv").write_bytes("key,x\nZoë,1\n".encode("latin-1"))
    parquet.refuses("predict model.json ids.csv --id key -o out.parquet", "'key'", "not UTF-8")


def test_no_two_columns_have_one_name(pageboost):
    def table(arguments):
        done = pageboost(f"predict model.json {arguments}")
        return pd.read_csv(io.StringIO(done.stdout)), done.stderr

    write("ids.csv", "prediction,shap_x,x,bias,y,z,z\n5,6,1,7,0,0,0\n")
    scores, log = table("ids.csv --id prediction")
    assert scores.to_dict("list") == {"prediction": [5], "predicted_prediction": [0]}
    assert "warning: another column is called 'prediction'" in log
    scores, _ = table("ids.csv --id x,bias --output shap")
    assert scores.to_dict("list") == {"x": [1], "bias": [7], "shap_x": [-4], "shap_bias": [4]}
    assert list(table("ids.csv --id x,shap_x --output shap")[0])[2:] == ["shap__x", "bias"]
    pageboost.refuses("predict model.json ids.csv --id 5,6", "called 'z'")

    write("rows.csv", "5,6,1\n")
    assert list(table("rows.csv --id 1,0")[0]) == ["id_1", "id_0", "prediction"]
    write("data.csv", "bias,y\n1,0\n2,8\n")
    pageboost.train("data.csv --label y --rounds 1")
    assert list(table("data.csv --output shap")[0]) == ["shap_bias", "bias"]


def test_drop_must_name_columns_that_the_model_does_not_use(pageboost):
    write("new.csv", "key,extra,x,y\na,5,1,0\nb,6,2,0\nc,7,3,0\n")
    pageboost("pack new.csv --label y --drop key --keep key -o new.pgb")
    assert list(pageboost.predict("new.pgb --drop key,extra,y,0")) == [0, 8, 4]
    job = "predict model.json new.pgb --drop"
    pageboost.refuses(f"{job} x", "--drop", "feature of the model", status=2)
    pageboost("pack new.csv --label y --drop key,extra -o fewer.pgb")
    assert list(pageboost.predict("fewer.pgb --drop key,extra")) == [0, 8, 4]
