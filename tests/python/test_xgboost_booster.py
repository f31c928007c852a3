"""The matrices and the Booster of pageboost.xgboost, against XGBoost's own."""

import copy
import functools
import json
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from both_modules import CLASSES, SMALL, WEIGHTS, X, Y, alike, assert_same, failure, frame
from matplotlib.figure import Figure

import pageboost.xgboost

FOREST = {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}


@functools.cache
def on_frame(xgb):
    return xgb.train(SMALL | {"max_depth": 3}, xgb.DMatrix(*frame()), 3)


def describe(data):
    counts = data.num_row(), data.num_col(), data.num_nonmissing()
    return counts, data.feature_names, data.feature_types, data.get_label(), data.get_data()


@pytest.mark.parametrize(
    "make",
    [
        lambda: (X.astype(np.float64, order="F"), {}),
        lambda: (X.tolist(), {"feature_names": list("abcd"), "feature_types": list("qqcq")}),
        lambda: (np.nan_to_num(X, nan=-9).astype(int), {"missing": -9}),
        lambda: (scipy.sparse.csr_array(np.nan_to_num(X)), {"missing": 3}),
        lambda: (frame()[0].assign(odd=X[:, 0] % 2 > 0).astype({"rate": "Int8"}), {}),
        lambda: (pd.Series(X[:, 0]), {}),
        lambda: (pa.table({"a": X[:, 0], "b": X[:, 2].astype(int)}), {}),
        lambda: (
            pl.DataFrame({"a": X[:, 0], "b": pl.Series(frame()[0].town.tolist(), dtype=TOWNS)}),
            {},
        ),
    ],
)
@alike
def test_kinds_of_data(xgb, make):
    values, options = make()
    data = xgb.DMatrix(values, pd.Series(Y), **options)
    booster = xgb.train(SMALL, data, 3)
    yield describe(data), booster.predict(data)
    yield booster.inplace_predict(values, missing=options.get("missing", np.nan))


TOWNS = pl.Enum(["Oslo", "Zürich", "Bern"])


@alike
def test_a_matrix_is_a_copy_with_fields_slices_and_a_file(xgb):
    values, labels = X.copy(), Y.astype(np.float32)
    data = xgb.DMatrix(values, labels, weight=WEIGHTS, base_margin=Y, feature_weights=[1, 2, 3, 4])
    values[:], labels[:] = 0, 0
    data.slice([5, 1, 7]).save_binary("part.buffer")
    part = xgb.DMatrix("part.buffer")
    yield describe(part), part.get_weight(), part.get_base_margin(), part.get_group()
    yield part.get_float_info("feature_weights"), xgb.DMatrix(X).get_weight()
    data.set_info(qid=np.arange(600) // 250)
    yield data.get_group(), data.get_uint_info("group_ptr"), failure(lambda: data.slice([0]))


@alike
def test_text_files(xgb, folder):
    (folder / "a.txt").write_text("1 0:2.5 3:1\n0 1:-1\n")
    (folder / "a.csv").write_text("4,1,0.5\n5,0,-2\n")
    yield describe(xgb.DMatrix("a.txt?format=libsvm"))
    yield describe(xgb.DMatrix("a.csv?format=csv&label_column=1"))
    yield failure(lambda: xgb.DMatrix("a.txt"))


@alike
def test_bad_data(xgb):
    table, labels = frame()
    for values, options in (
        (X[0], {}),
        (X, {"label": Y[:7]}),
        (X, {"label": Y * np.nan}),
        (X, {"weight": -WEIGHTS}),
        (X, {"feature_names": ["a", "a", "b", "c"]}),
        (X, {"feature_names": ["a<1", "b", "c", "d"]}),
        (X + np.inf, {}),
        (table, {"enable_categorical": False}),
        (table.astype({"town": str}), {}),
    ):
        yield failure(functools.partial(xgb.DMatrix, values, **options))
    booster = on_frame(xgb)
    for rows in (
        table.iloc[:, ::-1],
        table.assign(town=table.town.cat.rename_categories({"Oslo": "Rome"})),
        table.assign(town=table.town.cat.codes),
        X[:, :3],
    ):
        yield failure(functools.partial(booster.inplace_predict, rows))
    yield failure(lambda: booster.predict(xgb.DMatrix(X))), failure(lambda: booster.predict(X))


@pytest.mark.parametrize("kind", ["DMatrix", "QuantileDMatrix", "ExtMemQuantileDMatrix"])
@alike
def test_batches(xgb, kind):
    table, labels = frame()

    class Batches(xgb.DataIter):
        def reset(self):
            self.first = 0

        def next(self, input_data):
            rows, self.first = slice(self.first, self.first + 250), self.first + 250
            if rows.start < 600:
                input_data(data=table[rows], label=labels[rows], weight=WEIGHTS[rows])
            return rows.start < 600

    source, scores = Batches(None if kind == "QuantileDMatrix" else "cache"), {}
    source.reset()
    data = getattr(xgb, kind)(source)
    test = xgb.QuantileDMatrix(table, labels, ref=data)
    booster = xgb.train(
        SMALL, data, 3, evals=[(test, "t")], evals_result=scores, verbose_eval=False
    )
    yield data.num_row(), data.feature_types, data.get_weight(), scores, booster.predict(data)


@alike
def test_categories_are_matched_by_value(xgb):
    booster, (table, labels) = on_frame(xgb), frame()
    other = table.assign(town=table.town.cat.reorder_categories(["Bern", "Zürich", "Oslo"]))
    yield booster.inplace_predict(other), booster.predict(xgb.DMatrix(other))
    recoded = xgb.DMatrix(other, labels, feature_types=booster.get_categories())
    yield describe(recoded), xgb.train(SMALL, recoded, 1, xgb_model=booster).inplace_predict(table)
    listed = booster.get_categories(export_to_arrow=True).to_arrow()
    yield [(name, values and (str(values.type), values.to_pylist())) for name, values in listed]


@pytest.mark.parametrize(("params", "rounds"), [({}, 1), ({}, 3), (FOREST, 3)])
@alike
def test_every_output_and_its_shape(xgb, params, rounds):
    data = xgb.DMatrix(X, CLASSES, weight=WEIGHTS)
    booster = xgb.train(SMALL | params, data, rounds)
    for strict in (False, True):
        for output in (
            "training",
            "output_margin",
            "pred_leaf",
            "pred_contribs",
            "pred_interactions",
        ):
            yield booster.predict(data, strict_shape=strict, **{output: True})
        yield booster.inplace_predict(X[:1], predict_type="margin", strict_shape=strict)
    margins = booster.predict(data, output_margin=True)
    yield booster.inplace_predict(X, base_margin=margins, iteration_range=(rounds - 1, 0))
    yield xgb.interpret.shap_values(booster, X)
    yield failure(lambda: booster.predict(data, iteration_range=(0, 4)))


@alike
def test_slices(xgb):
    booster = xgb.train(SMALL | FOREST, xgb.DMatrix(X, CLASSES), 5)
    booster.set_attr(note=1, best_iteration=3)
    for part in (booster[1], booster[2:], booster[:4:2], *booster[3:]):
        yield part.num_boosted_rounds(), part.attributes(), part.inplace_predict(X)
    for index in (5, slice(2, 2), slice(-1, None), slice(0, 2, -1), "a"):
        yield failure(functools.partial(booster.__getitem__, index))


@alike
def test_dumps_and_importances(xgb, folder):
    booster = on_frame(xgb)
    (folder / "map.txt").write_text("0\tn\tint\n1\tr\tq\n2\tt\tc\n3\ts\tc\n")
    # The way for missing values is arbitrary where a feature has none.
    for text in booster.get_dump("map.txt", with_stats=True):
        words = re.split(r"(?<=gain=|leaf=)([-\d.e]+)", re.sub(r"missing=\d+", "", text))
        yield words[::2], list(map(float, words[1::2]))
    booster.dump_model("dump.json", with_stats=True, dump_format="json")
    drop = lambda node: {key: node[key] for key in node if key != "missing"}  # noqa: E731
    yield json.loads((folder / "dump.json").read_text(), object_hook=drop, parse_int=float)
    yield booster.trees_to_dataframe().drop(columns="Missing")
    yield booster.get_fscore(), booster.get_score(importance_type="total_gain")
    yield booster.get_split_value_histogram("rate")
    ax = xgb.plot_importance(booster, ax=Figure().subplots(), importance_type="gain")
    yield ax.get_title(), ax.get_xlabel(), [label.get_text() for label in ax.get_yticklabels()]
    yield [float(bar.get_width()) for bar in ax.patches]


@alike
def test_drawings_of_trees(xgb):
    pytest.importorskip("graphviz")
    graph = xgb.to_graphviz(
        on_frame(xgb), tree_idx=1, rankdir="LR", leaf_node_params={"shape": "box"}
    )
    yield type(graph).__name__, [graph.source.count(word) for word in ("->", "LR", "box", "town")]


def test_dumps_of_one_model_are_the_same_text():
    theirs = on_frame(xgboost)
    ours = pageboost.xgboost.Booster(model_file=theirs.save_raw())
    assert ours.get_dump(with_stats=True) == theirs.get_dump(with_stats=True)
    # XGBoost colours an edge by whether missing values take it.
    graphs = ("".join(each.get_dump(dump_format="dot")) for each in (ours, theirs))
    assert_same(*(re.sub(r'"|#\w+', "", graph).split() for graph in graphs))
    assert_same(ours.trees_to_dataframe(), theirs.trees_to_dataframe())


@alike
def test_copies_keep_the_model_the_attributes_and_the_parameters(xgb):
    data = xgb.DMatrix(X, Y, feature_names=list("abcd"))
    booster = xgb.train(SMALL | {"eta": 0.75, "eval_metric": "mae"}, data, 2)
    booster.set_attr(kept="é", dropped=1)
    booster.set_attr(dropped=None)
    loaded = xgb.Booster(model_file=booster.save_raw())
    loaded.load_config(booster.save_config())
    for other in (
        loaded,
        booster.copy(),
        copy.deepcopy(booster),
        pickle.loads(pickle.dumps(booster)),
    ):
        other.update(data, 2)
        yield other.attributes(), other.feature_names, other.predict(data), other.eval(data)[:15]
    config = json.loads(booster.save_config())["learner"]
    tree = config["gradient_booster"]["tree_train_param"]
    yield tree["learning_rate"], tree["max_depth"], config["metrics"], config["objective"]["name"]
    yield json.loads(config["learner_model_param"]["base_score"]), booster.num_boosted_rounds()


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
@pytest.mark.parametrize("params", [{}, FOREST])
def test_each_module_reads_the_others_files(name, params):
    table, _ = frame()
    for writer, reader in ((xgboost, pageboost.xgboost), (pageboost.xgboost, xgboost)):
        written = writer.train(SMALL | params, writer.DMatrix(table, CLASSES), 3)
        written.set_attr(note="é")
        written.save_model(name)
        read = reader.Booster(model_file=name)
        read.save_model(name)
        for other in (read, writer.Booster(model_file=name)):
            np.testing.assert_allclose(
                other.inplace_predict(table), written.inplace_predict(table), atol=1e-6
            )
        assert_same(pageboost.Booster(name).predict(table), written.inplace_predict(table))
        assert (read.attributes(), read.feature_types) == ({"note": "é"}, written.feature_types)


def test_xgboosts_configuration_is_read():
    data = xgboost.DMatrix(X, CLASSES)
    theirs = xgboost.train(SMALL | FOREST | {"alpha": 2.5}, data, 2)
    ours = pageboost.xgboost.Booster()
    ours.load_config(theirs.save_config())
    for number in range(2):
        ours.update(pageboost.xgboost.DMatrix(X, CLASSES), number)
    assert_same(ours.inplace_predict(X), theirs.predict(data))
