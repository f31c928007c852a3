"""Packing with `comm`: the shards are the page file that one process makes of all the rows."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from page_reader import PageFile
from thread_team import run_ranks, start_ranks

import pageboost

PARAMS = {"device": "cpu", "max_depth": 4, "subsample": 0.5, "threads": 1}


def pack_parts(parts, **options):
    Path("shards").mkdir(exist_ok=True)
    return run_ranks(
        len(parts),
        lambda rank, comm: pageboost.pack(parts[rank], f"shards/{rank}.pgb", comm=comm, **options),
    )


def check_same(whole, parts, params=PARAMS, **options):
    """Checks the header's bytes, the rows' digests and the model against one process's."""
    alone = pageboost.pack(whole, "whole.pgb", **options)
    shards = pack_parts(parts, **options)
    assert sum(shard.rows for shard in shards) == alone.rows
    files = [Path(shard.path).read_bytes() for shard in (alone, *shards)]
    headers = {file[72 : 72 + int.from_bytes(file[24:32], "little")] for file in files}
    assert len(headers) == 1
    digests = zip(*(PageFile(shard.path).digests for shard in shards), strict=True)
    assert [sum(parts) % 2**64 for parts in digests] == PageFile("whole.pgb").digests
    wanted = pageboost.train(params, alone, 3).save_raw()
    assert pageboost.train(params, "shards", 3).save_raw() == wanted
    return shards, wanted


def cut(rows, *ends):
    return [slice(first, end) for first, end in zip([0, *ends], [*ends, rows], strict=True)]


def test_arrays_train_together_to_the_model_of_one_process():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 4))
    X[:1000, 2] = np.nan
    X[:, 3] = np.arange(3000) // 100
    y, w = X[:, 0] + X[:, 3] / 7, random.random(3000) * (np.arange(3000) >= 5)
    parts = [pageboost.Batch(X[own], y[own], w[own]) for own in cut(3000, 5, 1000, 1000)]
    parts.insert(0, None)
    shards, wanted = check_same(pageboost.Batch(X, y, w), parts, categorical=[3])
    assert [shard.rows for shard in shards] == [0, 5, 995, 0, 2000]

    def train(rank, comm):
        own = pageboost.Dataset(parts[rank], comm=comm, categorical=[3])
        valid = pageboost.Dataset(parts[4 - rank], comm=comm, like=own)
        return pageboost.train(PARAMS, own, 3, evals={"valid": valid}, comm=comm)

    back = np.r_[1000:3000, 5:1000, 0:5]
    valid = {"valid": pageboost.Batch(X[back], y[back], w[back])}
    history = pageboost.train(PARAMS, "whole.pgb", 3, evals=valid).history
    for booster in run_ranks(5, train):
        assert (booster.save_raw(), booster.history) == (wanted, history)


def test_each_rank_may_have_its_own_classes():
    X = np.arange(90.0).reshape(-1, 1)
    y = np.repeat(["pear", "fig", "apple"], 30)
    parts = [(X[own], y[own]) for own in cut(90, 0, 20, 65)]
    shards, _ = check_same((X, y), parts, {**PARAMS, "objective": "multi:softprob"})
    assert all(shard.classes == ["apple", "fig", "pear"] for shard in shards)


@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_matrices(weighted):
    random = np.random.default_rng(1)
    X = scipy.sparse.random(2000, 300, 0.01, "csr", np.float32, random)
    y, w = random.normal(size=2000), random.integers(0, 3, 2000) if weighted else np.ones(2000)
    parts = [pageboost.Batch(X[own], y[own], w[own]) for own in cut(2000, 3, 3, 900)]
    check_same(pageboost.Batch(X, y, w), parts, max_bin=8)


def test_frames_that_can_be_read_only_once():
    random = np.random.default_rng(2)
    frame = pd.DataFrame({"x": random.normal(size=900), "town": random.choice(["b", "d"], 900)})
    frame.loc[700::3, "town"] = "a"
    frame["late"] = pd.Series(random.choice(["u", "v"], 900)).where(frame.index >= 500)
    frame["when"] = pd.Series(pd.date_range("2024-01-01", periods=900)).where(frame.index >= 400)
    frame["y"] = np.where(frame.town == "a", "rare", np.where(frame.x > 0, "up", "down"))
    parts = [iter([]), iter([frame[:100], frame[100:300]]), None, frame[300:650], frame[650:]]
    shards, _ = check_same(frame, parts, {**PARAMS, "objective": "multi:softprob"}, label="y")
    assert shards[2].classes == ["down", "rare", "up"]
    assert shards[2].feature_names == ["x", "town", "late", "when"]


def test_an_empty_first_shard_serves_as_any_other():
    random = np.random.default_rng(4)
    frame = pd.DataFrame(random.normal(size=(200, 4)), columns=["a", "b", "y", "z"])
    shards, _ = check_same(frame, [None, frame[:50], frame[50:]], label="y", keep="z")
    relabelled = [pageboost.train(PARAMS, path, 2, label="z") for path in ["shards", "whole.pgb"]]
    assert relabelled[0].save_raw() == relabelled[1].save_raw()
    params = {**PARAMS, "drop": "a"}
    model = pageboost.train(params, "whole.pgb", 2)
    for got in run_ranks(3, lambda rank, comm: pageboost.train(params, shards[rank], 2, comm=comm)):
        assert got.save_raw() == model.save_raw()
    assert model.predict(shards[0]).shape == (0,)
    for like in [shards[0].path, "whole.pgb"]:
        pageboost.pack(frame[:9], f"like-{Path(like).name}", label="y", like=like)
    assert Path("like-0.pgb").read_bytes() == Path("like-whole.pgb").read_bytes()


def test_rows_continue_a_model_and_lose_those_without_a_label():
    random = np.random.default_rng(3)
    frame = pd.DataFrame({"x": random.normal(size=600), "kind": np.repeat(list("cbad"), 150)})
    frame["y"] = frame.x * 2 + (frame.kind == "d")
    model = pageboost.train(PARAMS, frame[:300], 2, label="y")
    frame.loc[:99, "y"] = np.nan
    parts = [frame[own] for own in cut(600, 100, 400)]
    check_same(frame, parts, label="y", like=model, skip_unlabelled=True)
    X, y = frame[["x"]].to_numpy(), frame.y.to_numpy()
    check_same((X, y), [(X[own], y[own]) for own in cut(600, 100, 400)], skip_unlabelled=True)


def test_only_the_last_row_of_all_can_be_a_total():
    X, y = np.arange(12.0).reshape(-1, 1), np.array([1, 1, 1, 1, 1, 5, 2, 3, 1, 2, 1, 4.0])
    frame = pd.DataFrame({"x": X[:, 0], "y": y})
    check_same((X, y), [(X[:6], y[:6]), (X[6:], y[6:])])
    check_same(frame, [frame[:6], frame[6:]], label="y")
    y[-1] = y[:-1].sum()
    with pytest.raises(pageboost.DataError, match="process 1: .*looks like a total"):
        pack_parts([(X[:9], y[:9]), (X[9:], y[9:]), None])


X, Y = np.arange(8.0).reshape(4, 2), np.arange(4.0)
FRAME = pd.DataFrame({"x": Y, "y": Y})


def failing_frames():
    yield FRAME
    raise ZeroDivisionError("no more")


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ([None, []], "no process has any rows"),
        ([(X, Y), (X[:, :1], Y)], "process 1: its rows have other features"),
        ([(X, Y), pageboost.Batch(X, Y, Y)], "process 1: its rows have other features"),
        ([(X, Y), (scipy.sparse.csr_array(X), Y)], "some processes have sparse rows"),
        ([(X, Y), (FRAME, Y)], "some in arrays"),
        ([(FRAME, Y), None, (X, Y)], "some in arrays"),
        ([(X, Y), (X, np.full(4, np.nan))], "row 0: the label"),
        ([pageboost.Batch(X, Y, 0 * Y)] * 2, "every weight is 0"),
        (
            [pageboost.Batch(X, Y, qid=[1, 1, 2, 2]), None, pageboost.Batch(X, Y, qid=[2] * 4)],
            "processes 0 and 2 have rows with the same query id",
        ),
        ([(FRAME[["x"]], Y), (FRAME[["y"]], Y)], "process 1: .*no column 'x'"),
    ],
)
def test_a_fault_in_any_rank_ends_all_and_leaves_no_shard(folder, parts, words):
    def pack(rank, comm):
        pageboost.pack(parts[rank], f"{rank}.pgb", comm=comm)

    for future in start_ranks(len(parts), pack):
        with pytest.raises(pageboost.Error, match=words):
            future.result()
    assert not list(folder.iterdir())


@pytest.mark.parametrize("repeated", [None, 5, 39999])
def test_a_query_id_that_two_ranks_have_is_found_among_many(repeated):
    ids = np.random.default_rng(0).permutation(80000).reshape(2, -1)
    if repeated:
        ids[1, 20000] = ids[0, repeated]
    frames = [pd.DataFrame({"x": own % 5, "y": own % 2, "q": own}) for own in ids]
    with pytest.raises(pageboost.DataError, match="0 and 2 have") if repeated else nullcontext():
        pack_parts([frames[0], None, frames[1]], label="y", qid="q")


def test_ranks_that_differ_in_options_or_share_a_path_are_refused(folder):
    for work, words in [
        (lambda rank, comm: pageboost.Dataset(X, Y, max_bin=9 + rank, comm=comm), "max_bin"),
        (lambda rank, comm: pageboost.pack((X, Y), "one.pgb", comm=comm), "its own path"),
    ]:
        for future in start_ranks(2, work):
            with pytest.raises(pageboost.UsageError, match=words):
                future.result()
    assert not list(folder.iterdir())


def test_an_exception_in_one_rank_s_batches_reaches_the_others(folder):
    def pack(rank, comm):
        pageboost.pack(failing_frames() if rank else FRAME, f"{rank}.pgb", label="y", comm=comm)

    first, second = start_ranks(2, pack)
    assert isinstance(second.exception(), ZeroDivisionError)
    with pytest.raises(pageboost.Error, match="process 1: .*no more"):
        first.result()
    assert not list(folder.iterdir())


def test_the_shards_of_an_earlier_pack_are_not_mixed_in():
    pack_parts([(X + rank, Y) for rank in range(3)])
    model = pageboost.train(PARAMS, "shards", 1)
    with pytest.warns(pageboost.Warning, match="only some of the shards"):
        pageboost.train(PARAMS, "shards/1.pgb", 1)
    pack_parts([(X, Y), None])
    for use in [lambda: pageboost.train(PARAMS, "shards", 1), lambda: model.predict("shards")]:
        with pytest.raises(pageboost.DataError, match=r"different packs, and shard 2 \(2.pgb\)"):
            use()
    with pytest.raises(pageboost.DataError, match="1.pgb is a shard without rows"):
        pageboost.train(PARAMS, "shards/1.pgb", 1)
    Path("shards/2.pgb").unlink()
    assert len(model.predict("shards")) == 4
    Path("shards/1.pgb").unlink()
    with pytest.raises(pageboost.DataError, match="1 of the shards .* is missing"):
        pageboost.train(PARAMS, "shards", 1)
