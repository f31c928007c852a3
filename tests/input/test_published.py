"""Each public data file is read as it was published, or refused with the option that reads it.

What the rows and labels should be comes from pandas or scikit-learn, told how the file is written.
"""

import re
import shlex

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import pytest
from program import PUBLIC_DATA, needs_public_data
from sklearn.datasets import load_svmlight_file

pytestmark = [pytest.mark.unsanitized, needs_public_data]

ADULT = {"header": None, "skipinitialspace": True, "comment": "|"}
TABS = {"header": None, "sep": "\t"}

# The label, how pandas reads the file, and the option without which pageboost refuses it.
TABLES = {
    "adult/adult.data": (14, ADULT, ""),
    "adult/adult.test": (14, ADULT, "--skip-lines 1"),
    "agaricus/featmap.txt": (0, TABS, ""),
    "bank/bank-additional-full.csv": ("y", {"sep": ";"}, ""),
    "california/housing.csv": ("median_house_value", {}, ""),
    "covertype/test.csv.gz": ("Cover_Type", {}, ""),
    "higgs/binary.train": (0, TABS, ""),
    "higgs/binary.test": (0, TABS, ""),
}
PARQUET = {"cricket/cricket.parquet": "boundary", "flights/flights.parquet": "arr_delay"}
LIBSVM = ["agaricus/agaricus.txt.train", "agaricus/agaricus.txt.test"]
PROSE = ["SOURCES.md", "adult/adult.names", "bank/bank-additional-names.txt"]


def quoted(name):
    return shlex.quote(str(PUBLIC_DATA / name))


def test_every_file_is_listed():
    found = {
        str(path.relative_to(PUBLIC_DATA)) for path in PUBLIC_DATA.rglob("*") if path.is_file()
    }
    assert found == {*TABLES, *PARQUET, *LIBSVM, *PROSE}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_gives_the_model_of_its_clean_copy(pageboost, name):
    label, dialect, option = TABLES[name]
    job = f"--label {label} --rounds 2 --max-depth 4"
    if option:
        pageboost.refuses(f"train {quoted(name)} {job} -o model.json", option.split()[0])
    table = pd.read_csv(PUBLIC_DATA / name, **dialect)
    pyarrow.csv.write_csv(
        pyarrow.table(table),
        "clean.csv",
        pyarrow.csv.WriteOptions(include_header="header" not in dialect),
    )
    if table[label].dtype.kind not in "if":
        job += " --objective binary:logistic"
    assert pageboost.train(f"{quoted(name)} {job} {option}") == pageboost.train(f"clean.csv {job}")


@pytest.mark.parametrize("name", PARQUET)
def test_parquet_with_dates_is_packed_whole(pageboost, name):
    pageboost(f"pack {quoted(name)} --label {PARQUET[name]} -o data.pgb")
    info = pageboost("info data.pgb").stdout
    rows = pyarrow.parquet.read_metadata(PUBLIC_DATA / name).num_rows
    assert re.search(rf"rows +{rows}\n", info)
    assert re.search(r"number +255 +8 +no +date\n", info)


@pytest.mark.parametrize("name", LIBSVM)
def test_libsvm_predicts_as_its_matrix(pageboost, name):
    entries, labels = load_svmlight_file(PUBLIC_DATA / name, n_features=127, zero_based=True)
    np.save("matrix.npy", np.where(entries.toarray() == 0, np.nan, entries.toarray()))
    pageboost.train(f"{quoted(LIBSVM[0])} --objective binary:logistic --rounds 8")
    predictions = pageboost.predict(quoted(name))
    assert np.array_equal(predictions, pageboost.predict("matrix.npy"))
    assert np.mean((predictions > 0.5) == labels) > 0.99


def test_adults_test_file_is_a_validation_set_once_its_labels_may_differ(pageboost):
    pageboost(f"pack {quoted('adult/adult.data')} --label 14 -o train.pgb")
    pack = f"pack {quoted('adult/adult.test')} --like train.pgb --skip-lines 1 -o test.pgb"
    pageboost.refuses(pack, "<=50K.", "--spelling loose")
    pageboost(f"{pack} --spelling loose")
    assert re.search(r"rows +16281\n", pageboost("info test.pgb").stdout)


@pytest.mark.parametrize("name", PROSE)
def test_prose_is_refused(pageboost, name):
    pageboost.refuses(f"pack {quoted(name)} --label 0 -o data.pgb", name)
