"""pageboost.dask against one process, on workers that are threads and talk over TCP."""

import gc
import itertools
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clusters import BOUNDS, PARAMS, divide, start_cluster, table, wait_until
from distributed import Client, Scheduler, SpecCluster, Worker
from program import REPOSITORY
from samples import matrix, trees

import pageboost
import pageboost.dask as pbd
import pageboost.xgboost
from pageboost.dask import _resources
from pageboost.dask._job import Job

ROWS, TEST = table(), table(seed=1)
# What the workers' threads have done, for tests that count it.
computed = []
released = threading.Event()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with start_cluster(3, tmp_path_factory.mktemp("workers"), processes=False) as client:
        yield client


@pytest.fixture(scope="module")
def packed(client):
    return pbd.pack(client, divide(ROWS), label="y")


@pytest.fixture(scope="module")
def model():
    return pageboost.train(PARAMS, ROWS, 4, label="y")


@pytest.mark.parametrize("count", [1, 2, 500, 40_000])
def test_collectives_match_numpy(client, count):
    values = np.random.default_rng(count).integers(1 << 64, size=(3, 3, count), dtype=np.uint64)

    def work(session):
        sums, greatest, blocks, copy = (values[session.rank].copy() for _ in range(4))
        session.transport.allreduce(sums.ravel(), False)
        session.transport.allreduce(greatest[0], True)
        session.transport.reduce_scatter(blocks)
        session.transport.broadcast(copy.ravel().view(np.uint8), count % 3)
        session.result = (sums, greatest[0], blocks[0], copy)

    for rank, results in enumerate(Job(client, sorted(client.nthreads()), 60).run(work)):
        expected = (values.sum(0), values.max(0)[0], values.sum(0)[rank], values[count % 3])
        assert all(map(np.array_equal, results, expected))


def test_workers_without_sockets(model, folder):
    """These are the connections of `Client(processes=False)`."""
    options = {"protocol": "inproc", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    worker = {"cls": Worker, "options": options | {"local_directory": str(folder)}}
    cluster = SpecCluster({0: worker, 1: worker}, {"cls": Scheduler, "options": options})
    with cluster, Client(cluster, set_as_default=False) as client:
        assert trees(pbd.train(client, PARAMS, divide(ROWS), 4, label="y")) == trees(model)


def test_validation_weights_and_early_stopping(client, capsys):
    rows, test = (it.assign(w=1 + it.index % 3) for it in (ROWS, TEST))
    test.loc[:200, "town"] = "new"
    params = PARAMS | {"eta": 1, "eval_metric": ["mae", "rmse"], "max_bin": 32, "drop": "d"}
    options = {"label": "y", "weight": "w", "early_stopping_rounds": 2, "verbose_eval": 2}
    one = pageboost.train(params, rows, 99, evals={"train": rows, "test": test}, **options)
    printed, data = capsys.readouterr().out, divide(rows)
    evals = [(data, "train"), (divide(test, [0, 2000]), "test")]
    many = pbd.train(client, params, data, 99, evals=evals, **options)
    assert one.rounds < 90
    assert (many.save_raw(), many.history) == (one.save_raw(), one.history)
    assert capsys.readouterr().out == printed


def test_a_dataset_serves_many_runs(client, packed, model):
    assert (packed.rows, packed.features) == (2000, 5)
    test = pbd.pack(client, divide(TEST), like=packed)
    assert trees(pbd.train(client, PARAMS, packed, 4, label="y")) == trees(model)
    params = PARAMS | {"subsample": 0.5, "drop": "c"}
    one = pageboost.train(params, ROWS, 3, label="y", evals={"test": TEST})
    many = pbd.train(client, params, packed, 3, evals={"test": test})
    assert (trees(many), many.history) == (trees(one), one.history)


def test_text_classes_and_categories_that_differ_by_partition(client):
    rows = ROWS.assign(y=np.where(ROWS.town == "rare", "few", np.where(ROWS.y > 0, "up", "down")))
    params = PARAMS | {"objective": "multi:softprob"}
    data = divide(rows).astype({"town": "category"})
    many = pbd.train(client, params, data.drop(columns="y"), 2, label=data.y)
    one = pageboost.train(params, rows, 2, label="y")
    assert (trees(many), list(many.classes)) == (trees(one), ["down", "few", "up"])
    labels = pbd.predict(client, many, data, "label").compute()
    assert list(labels) == list(one.predict(rows, "label"))
    assert list(pbd.predict(client, many, data).columns) == ["class_down", "class_few", "class_up"]
    for output in ("value", "shap"):
        values = pbd.predict(client, many, data, output).compute()
        assert np.array_equal(values, one.predict(rows, output))


def test_arrays_in_any_chunks(client):
    x, y = matrix()
    margin = x[:, 0] / 2
    many_x, many_y, many_margin = da.from_array(x, (130, 3)), da.array(y), da.from_array(margin, 70)
    one = pageboost.train(PARAMS, x, 3, label=y, base_margin=margin)
    many = pbd.train(client, PARAMS, (many_x, many_y), 3, base_margin=many_margin)
    assert many.save_raw() == one.save_raw()
    for output in ("value", "interactions"):
        lazy = pbd.predict(client, many, many_x, output, base_margin=many_margin)
        expected = one.predict(x, output, base_margin=margin)
        assert (lazy.chunks[0], lazy.shape) == (many_x.chunks[0], expected.shape)
        assert np.array_equal(lazy.compute(), expected)


def test_a_query_may_lie_across_partitions(client):
    rows = ROWS.assign(y=(ROWS.y > 1).astype(int), query=np.arange(len(ROWS)) // 17)
    params, data = PARAMS | {"objective": "rank:ndcg"}, divide(rows)
    one = pageboost.train(params, rows, 3, label="y", qid="query", evals={"all": rows})
    many = pbd.train(client, params, data, 3, label="y", qid="query", evals={"all": divide(rows)})
    assert (trees(many), many.history) == (trees(one), one.history)
    many = pbd.train(client, params, data.drop(columns="query"), 3, label="y", qid=data["query"])
    assert trees(many) == trees(one)
    many = pbd.train(client, params, data, 3, label="y", qid=rows.columns.get_loc("query"))
    assert trees(many) == trees(one)


@pytest.mark.parametrize(
    "bounds",
    [
        [0, 500, 700, 700, 1000, 1500, 2000],  # the second worker's first partition is empty
        [0, 700, 700, 2000],  # and here its only one
        [0, 690, 692, 694, 696, 698, 2000],  # one query covers the second worker's rows
        [0, 340, 680, 697, 1020, 1037, 2000],  # partitions that are whole queries
    ],
)
def test_a_query_may_span_any_partitions(client, bounds):
    rows = ROWS.assign(y=(ROWS.y > 1).astype(int), query=(np.arange(len(ROWS)) // 17).astype(str))
    params, columns = PARAMS | {"objective": "rank:ndcg"}, {"label": "y", "qid": "query"}
    computed.clear()
    data = divide(rows, bounds).map_partitions(count_rows, meta=rows.iloc[:0])
    many = pbd.train(client, params, data, 3, **columns)
    assert trees(many) == trees(pageboost.train(params, rows, 3, **columns))
    assert sorted(computed) == sorted(np.diff(bounds))


def test_a_missing_query_id_at_a_workers_first_row_is_refused(client):
    query = pd.array([None if row == 1000 else str(row // 17) for row in range(2000)], "string")
    data = divide(ROWS.assign(query=query), [0, 1000, 1500, 2000])
    with pytest.raises(pageboost.DataError, match="query"):
        pbd.pack(client, data, label="y", qid="query")


@pytest.mark.parametrize("cell", [lambda y: y > 0, lambda y: [y, -y]])
def test_a_workers_first_partition_may_have_no_values_in_a_column(client, folder, cell):
    late = [None if 700 <= row < 1000 else cell(y) for row, y in enumerate(ROWS.y.tolist())]
    rows = pa.Table.from_pandas(ROWS.assign(late=late), preserve_index=False)
    for number, (begin, end) in enumerate(itertools.pairwise(BOUNDS)):
        pq.write_table(rows[begin:end], folder / f"{number}.parquet")
    data, one = dd.read_parquet(folder), pageboost.train(PARAMS, rows, 2, label="y")
    assert trees(pbd.train(client, PARAMS, data, 2, label="y")) == trees(one)
    assert np.array_equal(pbd.predict(client, one, data).compute(), one.predict(rows))


def test_several_predictions_a_row_can_be_saved_under_their_names(client, model, folder):
    lazy = pbd.predict(client, model, divide(TEST), "shap")
    lazy.to_parquet(folder / "shap")
    saved = pd.read_parquet(folder / "shap")
    assert list(saved) == [*model.feature_names, "bias"]
    assert np.array_equal(saved, model.predict(TEST, "shap"))


def test_continuing_with_an_objective_and_a_callback(client, model):
    options = {
        "label": "y",
        "xgb_model": model,
        "obj": lambda margins, labels: (np.tanh(margins - labels), 1),
        "callbacks": [lambda progress: progress.rounds_done == 2],
    }
    many = pbd.train(client, PARAMS, divide(TEST), 9, **options)
    assert (many.rounds, trees(many)) == (6, trees(pageboost.train(PARAMS, TEST, 9, **options)))


def test_columns_of_parquet_files_stay_aligned(client, folder):
    divide(ROWS).to_parquet(folder / "rows")
    data = dd.read_parquet(folder / "rows")
    one = pageboost.train(PARAMS, ROWS[["a", "b"]], 2, label=ROWS.y)
    assert trees(pbd.train(client, PARAMS, data[["a", "b"]], 2, label=data.y)) == trees(one)
    shuffled = data.shuffle("town")
    many = pbd.train(client, PARAMS, shuffled[["a", "b"]], 2, label=shuffled.y)
    assert np.allclose(many.predict(ROWS), one.predict(ROWS), atol=1e-3)


def test_the_guide_runs_as_written(client, folder):
    for name, rows in (("train", ROWS), ("test", TEST)):
        divide(rows.assign(y=rows.y > 0)).to_parquet(folder / name)
    code = (REPOSITORY / "docs/dask.md").read_text().split("```python")[1].split("```")[0]
    names = {"client": client}
    exec(code.replace(" 100,", " 5,"), names)
    assert np.mean((names["predictions"] > 0.5) == (TEST.y > 0)) > 0.85
    assert (folder / "run.pgc").exists()


def count_rows(part):
    computed.append(len(part))
    return part


@pytest.mark.parametrize("change", ["repartition", "sort", "persist"])
def test_each_partition_is_computed_once(client, model, change):
    computed.clear()
    data = divide(ROWS).map_partitions(count_rows, meta=ROWS.iloc[:0])
    if change == "repartition":
        data = data.repartition(npartitions=16)
    elif change == "sort":
        data = data.reset_index().set_index("index", divisions=[10, 500, 900, 1300, 2009])
    else:
        data = data.persist()
    assert trees(pbd.train(client, PARAMS, data, 4, label="y")) == trees(model)
    assert sorted(computed) == sorted(np.diff(BOUNDS))


def test_predictions_are_lazy_and_aligned(client, model):
    computed.clear()
    data = dd.from_pandas(TEST, npartitions=4).map_partitions(count_rows, meta=TEST.iloc[:0])
    lazy = pbd.predict(client, model, data, iteration_range=(0, 2))
    assert (computed, lazy.divisions) == ([], data.divisions)
    expected = TEST.assign(p=model.predict(TEST, iteration_range=(0, 2)))
    pd.testing.assert_series_equal(data.assign(p=lazy).compute().p, expected.p)


def test_a_workers_warning_is_given_once_on_the_client(client, packed):
    with pytest.warns(pageboost.Warning, match="the model has no splits") as caught:
        pbd.train(client, PARAMS | {"gamma": 1e9}, packed, 1)
    assert [warning.filename for warning in caught] == [__file__]


def test_errors_keep_their_type_and_leave_the_cluster_usable(client, packed, model):
    def fail(*_):
        raise KeyError("on purpose")

    with pytest.raises(KeyError, match="on purpose"):
        pbd.train(client, PARAMS, packed, 4, callbacks=[fail])
    with pytest.raises(KeyError, match="on purpose"):
        pbd.pack(client, divide(ROWS).map_partitions(fail, meta=ROWS.iloc[:0]), label="y")
    with pytest.raises(pageboost.DataError, match="the Dask worker tcp.*label"):
        pbd.pack(client, divide(ROWS.assign(y=ROWS.y.where(ROWS.index < 2000))), label="y")
    with pytest.raises(pageboost.BudgetError):
        pbd.train(client, PARAMS | {"host_memory": "10K"}, packed, 4)
    assert trees(pbd.train(client, PARAMS, packed, 4)) == trees(model)


def test_bad_arguments_are_refused_before_any_rows_are_computed(client, folder):
    computed.clear()
    data = divide(ROWS).map_partitions(count_rows, meta=ROWS.iloc[:0])
    (folder / "notes").write_text("mine")
    for params, rows, label, message in [
        ({}, ROWS, "y", "not a Dask frame or array"),
        ({}, data, "z", "label is neither a column"),
        ({}, data, ROWS.y, "label is neither a column"),
        ({}, data, data.y.repartition(npartitions=2), "label has 2 partitions, and the data 7"),
        ({"holdout": 0.2}, data, "y", "split the frame"),
        ({"eval_metric": max}, data, "y", "built-in metric"),
        ({"eta": -1}, data, "y", "eta"),
        ({"checkpoint": "notes"}, data, "y", "notes is not a checkpoint"),
        ({"checkpoint": "absent/run.pgc"}, data, "y", "absent/run.pgc"),
    ]:
        with pytest.raises(pageboost.Error, match=message):
            pbd.train(client, params, rows, label=label)
    assert computed == []


def test_a_checkpoint_is_on_the_client_and_suits_one_process(client, packed, model):
    params = PARAMS | {"checkpoint": "run.pgc", "resume": True}
    with pytest.raises(ZeroDivisionError):
        pbd.train(client, params, packed, 4, callbacks=[lambda now: 1 / (2 - now.rounds_done)])
    with pytest.raises(pageboost.DataError, match="^run.pgc is the checkpoint of another run"):
        pbd.train(client, params, divide(TEST), 4, label="y")
    rounds = []
    resumed = pageboost.train(params, ROWS, 4, label="y", callbacks=[rounds.append])
    assert (len(rounds), resumed.save_raw()) == (2, model.save_raw())
    assert os.listdir() == ["run.pgc"]


@pytest.fixture
def some_columns(folder):
    """Dask merges these 10 files, when it computes the frame, because few columns are read."""
    rows = ROWS[["a", "b", "y"]].assign(**{f"unread{i}": 0.0 for i in range(6)})
    dd.from_pandas(rows, npartitions=10).to_parquet(folder / "table", write_index=False)
    frame = dd.read_parquet(folder / "table", columns=["a", "b", "y"])
    assert frame.abs().optimize().npartitions < 10
    return frame


@pytest.mark.parametrize(
    "draw",
    [
        lambda frame: frame.random_split([0.8, 0.2], random_state=1)[0],
        lambda frame: frame.sample(frac=0.5, random_state=1),
        lambda frame: frame.repartition(npartitions=2).sample(frac=0.5, random_state=1),
        lambda frame: frame.map_partitions(pd.DataFrame.sample, frac=0.5, random_state=1),
    ],
)
def test_a_random_split_has_the_rows_that_dask_computes(client, some_columns, draw):
    data = draw(some_columns)
    params = {"max_depth": 3}
    one = trees(pageboost.train(params, data.compute(), 2, label="y"))
    for features, label in [
        (data, "y"),
        (data, 2),
        (data[["a", "b"]], data.y),
        (data[["a", "b"]], data.y.to_dask_array()),
    ]:
        assert trees(pbd.train(client, params, features, 2, label=label)) == one


def test_features_and_labels_that_dask_would_sample_apart_are_refused(client, some_columns):
    features, labels = some_columns[["a", "b"]], some_columns.y
    mapped = features.map_partitions(pd.DataFrame.abs)
    assert pbd.pack(client, mapped, label=labels).rows == len(ROWS)
    features, labels = (it.sample(frac=0.5, random_state=1) for it in (features, labels))
    with pytest.raises(pageboost.DataError, match="other random rows for the data than for label"):
        pbd.pack(client, features, label=labels)


def test_a_stalled_task_that_partitions_share_ends_the_job(client):
    released.clear()
    data = divide(ROWS, [0, 2000]).map_partitions(lambda rows: hang(None) or rows, meta=ROWS[:0])
    try:
        with pytest.raises(pageboost.Error, match="has waited 1 s for the Dask worker tcp"):
            pbd.pack(client, data.repartition(npartitions=3), label="y", timeout=1)
    finally:
        released.set()


def test_a_run_closes_its_descriptors_without_a_garbage_collection(client, packed):
    def folders():
        names = (os.path.realpath(f"/proc/self/fd/{it}") for it in os.listdir("/proc/self/fd"))
        return [name for name in names if re.search(r"/pageboost-\w+/tmp", name)]

    gc.collect()
    gc.disable()
    try:
        before = len(folders())
        pbd.train(client, PARAMS, packed, 1)
        wait_until(lambda: len(folders()) <= before)
    finally:
        gc.enable()


def hang(progress):
    released.wait(60)


def test_a_worker_that_answers_but_does_not_advance_is_named(client, packed):
    released.clear()
    try:
        with pytest.raises(pageboost.Error, match=f"2 s for the Dask worker {packed.workers[0]};"):
            pbd.train(client, PARAMS, packed, 4, callbacks=[hang], timeout=2)
    finally:
        released.set()


def test_jobs_take_turns_and_leave_no_files_or_ports(client, model, folder):
    def shards():
        names = (os.path.realpath(f"/proc/self/fd/{it}") for it in os.listdir("/proc/self/fd"))
        return [name for name in names if name.startswith(str(folder))]

    def ports(*_):
        found = psutil.Process().net_connections()
        return {it.laddr for it in found if it.status == psutil.CONN_LISTEN}

    before, during = ports(), []
    data = pbd.pack(client, divide(ROWS), label="y", scratch=folder)
    assert len(shards()) >= 3
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(pbd.train, client, PARAMS, data, 4) for _ in range(2)]
        while not all(run.done() for run in runs):
            during.append(ports())
    assert [trees(run.result()) for run in runs] == [trees(model)] * 2
    assert {port.ip for port in before} == {"127.0.0.1"}
    assert set().union(*during) == before
    data.close()
    wait_until(lambda: not shards())
    homes = [worker.local_directory for worker in client.cluster.workers.values()]
    assert not [name for home in [folder, *homes] for name in os.listdir(home) if "pageb" in name]
    with pytest.raises(pageboost.UsageError, match="closed"):
        pbd.train(client, PARAMS, data)


def test_default_budgets_follow_the_worker():
    worker = SimpleNamespace(
        state=SimpleNamespace(nthreads=3),
        local_directory="home",
        memory_manager=SimpleNamespace(memory_limit=1000),
        monitor=SimpleNamespace(get_process_memory=lambda: 300),
    )
    expected = {"threads": 3, "scratch": "home", "host_memory": 200}
    assert _resources.with_defaults({}, worker, 0.5) == expected
    assert _resources.with_defaults({"host_memory": "1G"}, worker, 0.5)["host_memory"] == "1G"


def test_xgboosts_module_points_here():
    with pytest.raises(AttributeError, match="use pageboost.dask"):
        pageboost.xgboost.dask  # noqa: B018
    with pytest.raises(ImportError, match="use pageboost.dask"):
        from pageboost.xgboost import dask  # noqa: F401


def test_workers_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(_resources, "_count_gpus", lambda: 2)
    chosen = [_resources.choose_device("auto", place) for place in range(3)]
    assert chosen == ["cuda:0", "cuda:1", "cuda:0"]
    assert [_resources.choose_device(it, 1) for it in ("cpu", "cuda:0")] == ["cpu", "cuda:0"]
