"""What `pack` makes of each kind of column, read back by an independent page reader."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from page_reader import PageFile
from program import trees_of, write

CATEGORICAL = ["city", "word", "code"]
ROLES = "--label y --weight w --group q --base-margin m1,m0 --categorical code"


def sample_frame(rows=3000, seed=0, classes=3):
    random = np.random.default_rng(seed)

    def at_times(share, values):
        return pd.Series(values).where(random.random(rows) < share)

    def words(count):
        return random.choice([f"{'zéB'[i % 3]}{i}" for i in range(count)], rows)

    group = np.cumsum(random.random(rows) < 0.05)
    columns = {
        "fine": random.normal(size=rows).astype(np.float32),
        "city": at_times(0.9, words(5)),
        "word": at_times(0.9, words(400)),
        "code": random.choice(["10", "9", "9.0", "-1", "0.5"], rows),
        "never": np.nan,
        **{f"rare{i}": at_times(0.02, random.integers(99, size=rows)) for i in range(30)},
        "y": words(classes),
        "w": 1 + group % 3,
        "q": group,
        "m0": random.integers(64, size=rows) / 8,
        "m1": random.integers(64, size=rows) / 8,
    }
    return pd.DataFrame(columns)


def pack(pageboost, frame, options, path="data.pgb"):
    frame.to_csv("data.csv", index=False)
    pageboost(f"pack data.csv {options} -o {path}")
    return PageFile(path)


def codes_among(levels, cells):
    return pd.Index(levels).get_indexer(cells)


def check_features(file, frame):
    for name, feature in file.features.items():
        cells = frame[name]
        if name == "code":
            wanted = codes_among(np.array(feature.levels, float), cells.astype(float))
        elif feature.categorical:
            wanted = codes_among(feature.levels, cells)
        else:
            bins = np.searchsorted(feature.cuts, cells.to_numpy(np.float32), side="right")
            wanted = np.where(cells.isna(), -1, bins)
        assert_array_equal(file.codes[name], wanted, name)


@pytest.mark.parametrize(("max_bin", "classes"), [(256, 3), (1000, 300)])
def test_every_kind_of_column_comes_back(pageboost, max_bin, classes):
    frame = sample_frame(classes=classes)
    file = pack(pageboost, frame, f"{ROLES} --max-bin {max_bin} --page-size 16K")
    check_features(file, frame)
    features = file.features
    assert [name for name in features if features[name].categorical] == CATEGORICAL
    assert features["word"].levels == sorted(set(frame.word.dropna()), key=str.encode)
    assert features["code"].levels == ["-1", "0.5", "9", "10"]
    assert (features["fine"].bins, features["never"].bins) == (max_bin - 1, 0)
    packed = {name for name in features if features[name].bits}
    assert packed == {"city", "code"} | ({"fine"} if max_bin == 256 else set())
    assert file.row_entries == frame[list(features.keys() - packed)].notna().sum(axis=1).max()

    names, labels = np.unique(frame.y, return_inverse=True)
    assert file.label.levels == list(names)
    assert_array_equal(file.labels[:, 0], labels)
    assert_array_equal(file.distinct, range(classes))
    assert (file.least[0], file.greatest) == (0, (classes - 1, f"the class '{names[-1]}'"))
    assert (file.weighted_sum, file.weight_sum) == (frame.w @ labels, frame.w.sum())
    assert_array_equal(file.weights[:, 0], frame.w)
    assert_array_equal(file.margins, frame[["m1", "m0"]])

    groups = frame.groupby("q")
    assert_array_equal(file.members.T, [groups.cumcount(), groups.q.transform("size")])
    assert (file.groups, file.group_weight_sum) == (len(groups), groups.w.first().sum())
    assert len(set(file.page_rows)) > 2
    assert not file.members[np.cumsum(file.page_rows)[:-1], 0].any()


def test_a_like_file_numbers_levels_as_the_first_does(pageboost):
    first = pack(pageboost, sample_frame(500), ROLES, "first.pgb")
    frame = sample_frame(200, seed=1, classes=2)
    kept = pack(pageboost, frame, "--like first.pgb")
    check_features(kept, frame)
    assert set(kept.features["word"].levels) == {
        *first.features["word"].levels,
        *frame.word.dropna(),
    }
    file = pack(pageboost, frame, "--like first.pgb --unseen-categories missing")
    check_features(file, frame)
    assert (file.codes["word"] < 0).sum() > frame.word.isna().sum()
    assert all(file.features[name].levels == first.features[name].levels for name in CATEGORICAL)
    assert_array_equal(file.labels[:, 0], codes_among(first.label.levels, frame.y))


def test_bounds_are_pairs_of_labels(pageboost):
    write("data.csv", "x,low,high\n1,2,2\n2,0,5\n3,4,inf\n")
    pageboost("pack data.csv --label low --label-upper-bound high -o data.pgb")
    assert_array_equal(PageFile("data.pgb").labels, [[2, 2], [0, 5], [4, np.inf]])


def test_pages_predict_as_their_text_does(pageboost, device):
    frame = sample_frame().drop(columns=["w", "q", "m1"])
    frame["y"] = frame.fine + frame.rare0.notna() * 9 + frame.word.str.len().fillna(0) * 2
    options = "--label y --base-margin m0 --categorical code --max-bin 1000 --page-size 16K"
    pack(pageboost, frame, options)
    trees = trees_of(pageboost.train(f"data.pgb --rounds 3 --device {device}"))
    assert {0, 2, 5} <= {feature for tree in trees for feature in tree["split_indices"]}
    from_text = pageboost.predict(f"data.csv --device {device}")
    assert_array_equal(pageboost.predict(f"data.pgb --device {device}"), from_text)


def test_a_file_with_another_class_is_refused(pageboost):
    text = "city,y\n" + "a,no\nb,yes\n" * 10
    for name, content in [("data", text), ("other", text.replace(",yes", ",ja"))]:
        write(f"{name}.csv", content)
        pageboost(f"pack {name}.csv --label y -o {name}.pgb")
    job = "--objective binary:logistic --rounds 1 -o model.json"
    pageboost.refuses(f"train data.pgb --valid other.pgb {job}", "'ja'", "2 classes")
    pageboost.refuses(f"train data.pgb other.pgb {job}", "other.pgb has other classes")
    pageboost.refuses("pack other.csv --like data.pgb -o other.pgb", "line 3", "'ja'")


def test_options_may_repeat_a_page_file_but_not_contradict_it(pageboost):
    frame = sample_frame(100).assign(y=lambda frame: frame.w % 2).drop(columns="m1")
    roles = "--label y --weight w --group q --base-margin m0 --categorical code,1"
    pack(pageboost, frame, roles)
    pageboost(f"plan data.pgb --objective rank:ndcg {roles}")
    for option in [
        "--group w",
        "--label-upper-bound y",
        "--base-margin w",
        "--base-margin m0,m0",
        "--categorical code,fine",
    ]:
        pageboost.refuses(
            f"plan data.pgb {option}", option.split()[0], "packed otherwise", status=2
        )
    command = "pack data.csv --label y --unseen-categories error -o new.pgb"
    pageboost.refuses(command, "--unseen-categories", "--like", status=2)


@pytest.mark.parametrize("option", ["--categorical", "--base-margin"])
def test_a_page_file_takes_the_quoted_name_that_it_was_packed_with(pageboost, option):
    write("data.csv", '"gust, peak",x,y\n1,5,0\n2,6,1\n')
    pageboost(f"""pack data.csv --label y {option} '"gust, peak"' -o data.pgb""")
    pageboost(f"""plan data.pgb {option} '"gust, peak"'""")
    pageboost.refuses(f"""plan data.pgb {option} '"gust, peak",x'""", "packed otherwise", status=2)


@pytest.mark.parametrize("job", ["train data.pgb --valid data.pgb", "predict model.json data.pgb"])
def test_a_page_file_cannot_tell_which_categories_were_unseen(pageboost, job):
    write("data.csv", "kind,y\na,0\nb,1\n")
    pageboost("pack data.csv --label y -o data.pgb")
    pageboost.train("data.pgb")
    pageboost.refuses(f"{job} --unseen-categories error -o out", "give it to pack", status=2)


def test_weights_belong_to_whole_groups(pageboost):
    write("data.csv", "x,q,w,y\n1,7,1,0\n2,8,2,1\n3,8,3,0\n")
    command = "pack data.csv --label y --group q --weight w -o data.pgb"
    pageboost.refuses(command, "data.csv, line 4", "the same")


def test_a_group_that_outgrows_the_budget_names_one_that_works(pageboost):
    values = ",".join(["1"] * 8)
    names = ",".join(f"m{i}" for i in range(8))
    write("data.csv", f"x,q,y,{names}\n" + f"1,7,0,{values}\n" * 65535)
    job = f"pack data.csv --label y --group q --base-margin {names} --page-size 4K -o data.pgb"
    budgets = ["1M"]
    for _ in range(2):
        message = pageboost.refuses(f"{job} --host-memory {budgets[-1]}", "smallest that works")
        budgets.append(re.search(r"--host-memory (\S+)", message)[1])
    pageboost(f"{job} --host-memory {budgets[-1]}")
    assert PageFile("data.pgb").page_rows == [65535]


@pytest.mark.parametrize("max_bin", [257, 1000, 65536])
def test_synth_bins_its_own_text_at_any_max_bin(pageboost, max_bin):
    pageboost(f"synth --rows 500 --features 5 --max-bin {max_bin} -o data.pgb")
    pageboost("synth --rows 500 --features 5 -o data.csv")
    file = PageFile("data.pgb")
    assert file.features["f4"].bins == max_bin - 1
    check_features(file, pd.read_csv("data.csv"))
    assert_array_equal(file.distinct, [0, 1])


def test_a_page_file_that_numbers_other_texts_alike_is_matched_by_text(pageboost):
    for name, rows in [("ours", "east,1\nwest,5\n"), ("other", "west,5\nyonder,1\n")]:
        write(f"{name}.csv", "side,y\n" + rows * 10)
        pageboost(f"pack {name}.csv --label y -o {name}.pgb")
    report = pageboost.report("ours.pgb --rounds 1 --eta 1 --lambda 0 --valid other.pgb")
    assert_array_equal(pageboost.predict("other.pgb"), pageboost.predict("other.csv"))
    errors = pageboost.predict("other.pgb")[:2] - [5, 1]
    assert errors[0] == 0
    assert report["rounds"][0]["metrics"]["valid-rmse"] == pytest.approx(
        np.sqrt(np.mean(errors**2))
    )
