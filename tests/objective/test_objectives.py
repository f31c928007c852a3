"""Objectives as a user meets them: losses beside XGBoost's, intercepts, class labels, refusals."""

import json

import numpy as np
import pytest
import xgboost
from program import trees_of, write, write_table

NAMES = "a,b,c,d,y"


def draw(objective, rows, seed):
    """Features, and labels with the noise that the objective is meant for."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4)).round(1).astype(np.float32)
    signal = np.sin(2 * x[:, 0]) + 0.4 * x[:, 1] * (x[:, 2] > 0) + 0.3 * x[:, 3]
    mean = np.exp(signal)
    if objective.startswith("multi"):
        y = np.digitize(signal + 0.3 * random.logistic(size=rows), [-0.3, 1])
    elif objective.startswith("binary") or objective == "reg:logistic":
        y = signal + 0.3 * random.logistic(size=rows) > 0.4
    elif objective in ("count:poisson", "reg:tweedie"):
        y = random.poisson(mean) * (random.gamma(4, 0.25, rows) if "tweedie" in objective else 1)
    elif objective in ("reg:gamma", "survival:aft") or "squaredlog" in objective:
        y = random.gamma(3, mean / 3)
    else:
        y = signal + 0.3 * random.standard_t(3, rows) * (1 + (x[:, 2] > 0))
    return x, y.astype(np.float32)


def options(parameters):
    texts = {key: ",".join(map(str, np.ravel(value))) for key, value in parameters.items()}
    return " ".join(f"--{key.replace('_', '-')} {text}" for key, text in texts.items())


def loss_of(parameters, margin, y):
    """The loss, shifted so that its best value is 0 and ratios of losses are meaningful."""
    name = parameters["objective"].split(":")[1]
    if name in ("softprob", "softmax"):
        return np.log(np.exp(margin).sum(1)) - margin[np.arange(len(y)), y.astype(int)]
    if name == "quantileerror":
        miss = y[:, None] - margin.reshape(len(y), -1)
        return miss * (np.array(parameters["quantile_alpha"]) - (miss < 0))
    mean = np.exp(margin.clip(max=50))
    power = parameters.get("tweedie_variance_power", 1.5)
    return {
        "squarederror": lambda: (margin - y) ** 2,
        "pseudohubererror": lambda: np.hypot(1, (margin - y) / parameters["huber_slope"]) - 1,
        "absoluteerror": lambda: abs(margin - y),
        "gamma": lambda: y / mean - np.log(y / mean) - 1,
        "poisson": lambda: y * np.log(np.maximum(y, 1) / mean) + mean - y,
        "tweedie": lambda: (
            y ** (2 - power) / (1 - power) / (2 - power)
            - y * mean ** (1 - power) / (1 - power)
            + mean ** (2 - power) / (2 - power)
        ),
        "logistic": lambda: np.log1p(mean) - y * margin,
        "logitraw": lambda: np.log1p(mean) - y * margin,
        "hinge": lambda: np.maximum(0, 1 - margin * (2 * y - 1)),
    }[name]()


def peer(parameters, matrix, rounds):
    if parameters["objective"].startswith("multi"):
        parameters = parameters | {"num_class": 3}
    return xgboost.train(parameters | {"nthread": 1}, matrix, rounds)


def margins(booster, x):
    return booster.predict(xgboost.DMatrix(x), output_margin=True, validate_features=False)


def booster_of(model):
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(model))


def base_scores(model):
    learner = json.loads(model)["learner"]
    shared = learner["learner_model_param"]["base_score"]
    return np.ravel(json.loads(learner["attributes"].get("pageboost_intercepts", shared)))


# With these settings, XGBoost takes the same steps from the same start.
@pytest.mark.parametrize(
    "parameters",
    [
        {"objective": "reg:squarederror"},
        {"objective": "reg:squaredlog1perror"},
        {"objective": "reg:logistic"},
        {"objective": "reg:tweedie"},
        {"objective": "binary:logistic", "scale_pos_weight": 3, "base_score": 0.4},
        {"objective": "binary:logitraw", "base_score": -0.5},
        {"objective": "binary:hinge", "base_score": 0.1},
    ],
    ids=options,
)
def test_first_trees_are_xgboosts(pageboost, parameters):
    x, y = draw(parameters["objective"], 1000, 1)
    weights = np.random.default_rng(2).uniform(0.5, 2, len(y))
    parameters = parameters | {"max_depth": 2}
    write_table("train.csv", x, y, weights, names=f"{NAMES},w")
    ours = pageboost.train(f"train.csv --label y --weight w --rounds 6 {options(parameters)}")
    theirs = peer(parameters, xgboost.DMatrix(x, y, weight=weights), 6)
    np.testing.assert_allclose(margins(booster_of(ours), x), margins(theirs, x), atol=2e-5)


def censored(y, seed):
    """A quarter each of exact times, intervals, and times that are bounded on one side."""
    kind = np.arange(len(y)) % 4
    slack = np.random.default_rng(seed).uniform(1, 2, (2, len(y)))
    lower = np.choose(kind, [y, y / slack[0], y / slack[0], 0 * y])
    upper = np.choose(kind, [y, y * slack[1], np.inf + y, y * slack[1]])
    return lower, upper


@pytest.mark.parametrize("noise", ["normal", "logistic", "extreme"])
def test_survival_trees_are_xgboosts(pageboost, device, noise):
    x, y = draw("survival:aft", 1000, 1)
    lower, upper = censored(y, 2)
    parameters = {"objective": "survival:aft", "max_depth": 2, "aft_loss_distribution": noise}
    parameters["aft_loss_distribution_scale"] = 1.2
    write_table("train.csv", x, lower, upper, names=f"{NAMES},until")
    job = f"train.csv --label y --label-upper-bound until --rounds 10 {options(parameters)}"
    ours = pageboost.train(f"{job} --device {device} --page-size 4K")
    theirs = peer(
        parameters, xgboost.DMatrix(x, label_lower_bound=lower, label_upper_bound=upper), 10
    )
    np.testing.assert_allclose(margins(booster_of(ours), x), margins(theirs, x), atol=1e-4)
    assert ours == pageboost.train(job)


# XGBoost 3.2 takes other steps than 3.5 and pageboost do, so only a higher loss is a fault.
@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "parameters",
    [
        {"objective": "reg:pseudohubererror", "huber_slope": 0.8},
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]},
        {"objective": "reg:gamma"},
        {"objective": "reg:tweedie", "tweedie_variance_power": 1.2},
        {"objective": "count:poisson"},
        {"objective": "multi:softprob"},
        {"objective": "multi:softmax"},
    ],
    ids=options,
)
def test_test_loss_is_within_two_percent_of_xgboosts(pageboost, parameters):
    x, y = draw(parameters["objective"], 8000, 1)
    test_x, test_y = draw(parameters["objective"], 8000, 2)
    # Leaves that are refitted to quantiles, as 3.2's are, lead the smoothed loss at first.
    parameters = parameters | {
        "max_depth": 4,
        "eta": 0.4 if "quantile_alpha" in parameters else 0.2,
    }
    write_table("train.csv", x, y, names=NAMES)
    ours = booster_of(pageboost.train(f"train.csv --label y --rounds 60 {options(parameters)}"))
    theirs = peer(parameters, xgboost.DMatrix(x, y), 60)
    our_loss, their_loss = (
        loss_of(parameters, margins(booster, test_x), test_y).mean() for booster in (ours, theirs)
    )
    assert our_loss < 1.02 * their_loss


@pytest.mark.parametrize("objective", ["absoluteerror", "quantileerror --quantile-alpha 0.2,0.9"])
def test_quantiles_do_not_depend_on_the_labels_unit(pageboost, objective):
    x, y = draw("reg:absoluteerror", 1000, 1)
    found = []
    for unit in 1, 4.0**15, 4.0**-2:
        write_table("train.csv", x, y * unit, names=NAMES)
        pageboost.train(
            f"train.csv --label y --rounds 10 --max-depth 3 --objective reg:{objective}"
        )
        found.append(pageboost.predict("train.csv") / unit)
    np.testing.assert_allclose(found[1:], [found[0]] * 2, rtol=1e-6)
    covered = (y[:, None] <= found[0].reshape(len(y), -1)).mean(0)
    np.testing.assert_allclose(covered, [0.2, 0.9] if "alpha" in objective else 0.5, atol=0.04)


def test_constant_labels_are_their_own_quantiles(pageboost):
    write_table("train.csv", np.arange(50), np.full(50, 7))
    pageboost.train("train.csv --label 1 --objective reg:quantileerror --quantile-alpha 0.1,0.9")
    assert (pageboost.predict("train.csv") == 7).all()


def centred_logarithms(y, w):
    logarithms = np.log(np.bincount(y.astype(int), w) / w.sum() + 1e-6)
    return logarithms - logarithms.mean()


def quantiles(y, w, alphas):
    order = np.argsort(y)
    return y[order][np.searchsorted(np.cumsum(w[order]), np.array(alphas) * w.sum())]


INTERCEPTS = {
    "reg:squarederror": lambda y, w: np.average(y, weights=w),
    "reg:squaredlog1perror": lambda y, w: np.expm1(np.average(np.log1p(y), weights=w)),
    "reg:pseudohubererror": lambda y, w: np.average(y, weights=w / np.hypot(1, y)),
    "reg:absoluteerror": lambda y, w: quantiles(y, w, 0.5),
    "reg:quantileerror --quantile-alpha 0.25,0.75": lambda y, w: quantiles(y, w, [0.25, 0.75]),
    "reg:gamma": lambda y, w: np.average(y, weights=w),
    "count:poisson": lambda y, w: np.average(y, weights=w),
    "binary:logistic --scale-pos-weight 4": lambda y, w: np.average(y, weights=w * (1 + 3 * y)),
    "binary:logitraw": lambda y, w: np.log((w * y).sum() / (w * (1 - y)).sum()),
    "binary:hinge": lambda y, w: np.sign(np.average(y, weights=w) - 0.5),
    "multi:softprob": centred_logarithms,
}


@pytest.mark.parametrize("objective", INTERCEPTS)
def test_intercept(pageboost, device, objective):
    x, y = draw(objective, 500, 1)
    weights = np.random.default_rng(2).integers(0, 5, len(y)) * (1 + (y > 0)) / 4
    write_table("train.csv", x, y, weights, names=f"{NAMES},w")
    job = f"train.csv --label y --weight w --rounds 1 --objective {objective} --device {device}"
    wanted = INTERCEPTS[objective](y.astype(float), weights)
    np.testing.assert_allclose(base_scores(pageboost.train(job)), wanted, rtol=1e-6, atol=2e-7)


def test_scale_pos_weight_passes_over_fractions(pageboost):
    write_table("train.csv", [1, 2, 3, 4], [0, 0.5, 1, 0.25])
    model = pageboost.train("train.csv --label 1 --objective binary:logistic --scale-pos-weight 3")
    assert base_scores(model) == pytest.approx(3.75 / 6)


def test_a_quantile_that_falls_on_a_row_is_that_row(pageboost):
    write_table("train.csv", np.arange(10), np.arange(1, 11))
    job = "train.csv --label 1 --rounds 1 --objective reg:quantileerror"
    assert list(base_scores(pageboost.train(f"{job} --quantile-alpha 0.1,0.3,0.5,0.9"))) == [
        1,
        3,
        5,
        9,
    ]


@pytest.mark.parametrize("objective", ["count:poisson", "multi:softprob", "reg:absoluteerror"])
def test_base_margins_take_the_intercepts_place(pageboost, objective):
    x, y = draw(objective, 300, 1)
    columns = ["m0", "m1", "m2"][: 3 if "multi" in objective else 1]
    write_table("plain.csv", x, y, names=NAMES)
    write_table(
        "offset.csv", x, y, np.zeros((300, len(columns))), names=",".join([NAMES, *columns])
    )
    job = f"--label y --rounds 3 --objective {objective}"
    wanted = pageboost.train(f"plain.csv {job} --base-score {int('poisson' in objective)}")
    got = pageboost.train(f"offset.csv {job} --base-margin {','.join(columns)}")
    assert trees_of(got) == trees_of(wanted)
    assert list(base_scores(got)) == list(base_scores(wanted))


def write_labels(path, labels, x=None):
    x = range(len(labels)) if x is None else x
    write(
        path,
        "x,y\n" + "".join(f"{value},{label}\n" for value, label in zip(x, labels, strict=True)),
    )


def class_rows(classes):
    random = np.random.default_rng(0)
    x = random.uniform(size=400).round(2)
    return x, np.minimum(x * x * classes + random.uniform(size=400) * 0.4, classes - 1).astype(int)


@pytest.mark.parametrize(
    ("objective", "names"),
    [
        ("multi:softprob", ["1", "2", "3"]),
        ("multi:softprob --num-class 3", ["1", "2", "3"]),
        ("multi:softmax", ["-7", "0.5", "20", "100"]),
        ("multi:softprob", ["0", "2"]),
        ("multi:softprob", ["Zebra", "ant", "bee"]),
        ("multi:softprob --categorical y", ["10", "9", "many"]),
        ("multi:softprob --categorical y", ["9", "10", "11"]),
        ("binary:logistic", ["-1", "1"]),
        ("binary:logistic --scale-pos-weight 2", ["1", "2"]),
        ("binary:hinge", ["0.25", "0.5"]),
        ("binary:logitraw", ["no", "yes"]),
    ],
)
def test_classes_are_numbered_in_order_and_given_back(pageboost, objective, names):
    x, y = class_rows(len(names))
    later = y > 0
    job = f"train.csv --label y --valid valid.csv --rounds 4 --page-size 4K --objective {objective}"
    results = []
    for labels in y, np.array(names)[y]:
        write_labels("train.csv", labels, x)
        write_labels("valid.csv", labels[later], x[later])
        report = pageboost.report(job)
        model = (pageboost.folder / "model.json").read_bytes()
        output = pageboost("predict model.json train.csv --output label").stdout.split()[1:]
        results.append((trees_of(model), report["rounds"][-1]["metrics"], output))
    plain, named = results
    assert named[:2] == plain[:2]
    assert named[2] == [names[int(number)] for number in plain[2]]
    assert np.mean(np.array(named[2]) == np.array(names)[y]) > 0.7


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["-3000000", "0.5", "1000000"], ""),
        (["20240100", "20240101", "20240102"], "--categorical y"),
        (["9007199254740992", "9007199254740993", "9007199254740994"], "--categorical y"),
    ],
)
def test_large_numbers_come_back_as_the_classes_they_were(pageboost, names, options):
    labels = names * 10
    write_labels("all.csv", labels, [0, 1, 2] * 10)
    write_labels("some.csv", names[1:] * 10, [1, 2] * 10)
    job = f"--label y --objective multi:softprob --rounds 2 {options}"
    pageboost(f"train all.csv {job} -o first.json")
    pageboost.train(f"some.csv {job} --xgb-model first.json --eta 0.01")
    assert pageboost("predict model.json all.csv --output label").stdout.split()[1:] == labels


def test_classes_that_a_float_would_merge_are_refused(pageboost):
    write_labels("train.csv", [1, 16777216, 16777217])
    job = "train train.csv --label y --objective multi:softprob -o model.json"
    pageboost.refuses(job, "line 3", "too large", "--categorical")


def test_num_class_keeps_empty_classes(pageboost):
    write_labels("train.csv", [1, 3] * 10)
    pageboost.train("train.csv --label y --objective multi:softprob --num-class 5 --rounds 1")
    np.testing.assert_allclose(pageboost.predict("train.csv")[0], [0, 0.5, 0, 0.5, 0], atol=0.1)


@pytest.mark.parametrize("names", [["2", "5", "9"], ["ash", "elm", "oak"]])
def test_a_continued_model_keeps_its_classes(pageboost, names):
    x, y = class_rows(3)
    job = "--label y --objective multi:softprob --rounds 2"
    trees = []
    for labels in y, np.array(names)[y]:
        write_labels("all.csv", labels, x)
        write_labels("some.csv", labels[y > 0], x[y > 0])
        pageboost(f"train all.csv {job} -o first.json")
        trees.append(trees_of(pageboost.train(f"some.csv {job} --xgb-model first.json")))
    assert trees[0] == trees[1]
    assert len(trees[0]) == 12
    write_labels("other.csv", [names[0], names[0] * 2])
    pageboost.refuses(
        f"train other.csv {job} --xgb-model first.json --num-class 3 -o m.json",
        "4 classes, not 3",
        status=2,
    )


@pytest.mark.parametrize(
    ("first", "second", "phrase"),
    [
        ("count:poisson", "reg:tweedie", "--objective count:poisson"),
        ("multi:softprob", "multi:softprob --num-class 4", "3 classes"),
        ("reg:quantileerror --quantile-alpha 0.2", "reg:quantileerror --quantile-alpha 0.3", "0.2"),
    ],
)
def test_a_continued_model_keeps_its_task(pageboost, first, second, phrase):
    write_labels("train.csv", [0, 1, 2])
    pageboost.train(f"train.csv --label y --rounds 1 --objective {first}")
    job = f"train train.csv --label y --xgb-model model.json -o more.json --objective {second}"
    pageboost.refuses(job, phrase, status=2)


@pytest.mark.parametrize(
    ("objective", "labels", "phrases"),
    [
        ("reg:squaredlogerror", [0, -1, 3], ["-1", "above -1"]),
        ("reg:logistic", [0, 2, 0], ["2", "from 0 to 1"]),
        ("reg:gamma", [1, 0, 3], ["0", "above 0"]),
        ("reg:tweedie", [0, -0.5, 3], ["-0.5", "0 or more"]),
        ("count:poisson", [0, -2, 3], ["-2", "0 or more"]),
        ("survival:aft", [1, 0, 3], ["0", "above 0"]),
        ("reg:squarederror", ["no", "yes", "no"], ["'yes'", "binary:logistic"]),
        ("binary:logistic", [0, 2, 1], ["2", "multi:softprob"]),
        ("binary:logistic", ["a", "c", "b"], ["'c'", "multi:softprob"]),
        ("binary:hinge", [0, 0.5, 1], ["0.5", "2 classes"]),
        ("multi:softprob --num-class 2", [0, 2, 1], ["2", "--num-class"]),
        ("multi:softprob", [1, "", 3], ["label"]),
    ],
)
def test_a_bad_label_is_refused_with_its_line(pageboost, objective, labels, phrases):
    write_labels("train.csv", labels)
    job = f"train train.csv --label y -o model.json --objective {objective}"
    pageboost.refuses(job, "the label" if phrases[0][0] == "'" else "train.csv, line 3", *phrases)


@pytest.mark.parametrize("label", [0, 5, "yes"])
def test_one_class_is_too_few(pageboost, label):
    write_labels("train.csv", [label] * 3)
    job = "train train.csv --label y -o model.json --objective multi:softprob"
    pageboost.refuses(job, str(label), "only one")


@pytest.mark.parametrize(
    ("classes", "labels", "stranger"),
    [([0, 1, 2], [0, 3], "3"), ([1, 3, 5], [1, 4, 5], "4"), ([1, 3, 5], [0, 1], "0")],
)
def test_a_validation_set_has_no_classes_of_its_own(pageboost, classes, labels, stranger):
    write_labels("train.csv", classes)
    write_labels("valid.csv", labels)
    job = "train train.csv --label y --valid valid.csv -o model.json --objective multi:softprob"
    pageboost.refuses(job, f"label {stranger} ", "3 classes")


@pytest.mark.parametrize(
    ("arguments", "phrases", "status"),
    [
        ("--num-class 3", ["--num-class", "multi:softprob"], 2),
        ("--label-upper-bound z", ["--label-upper-bound", "survival:aft"], 2),
        ("--objective reg:quantileerror", ["--quantile-alpha"], 2),
        ("--objective reg:quantileerror --quantile-alpha 0.9,0.1", ["0.1 after 0.9"], 2),
        ("--objective reg:gamma --base-score 0", ["--base-score", "above 0"], 2),
        ("--objective multi:softprob --base-margin z", ["1 base margin", "2 outputs"], 1),
    ],
)
def test_a_parameter_that_cannot_take_effect_is_refused(pageboost, arguments, phrases, status):
    write_table("train.csv", [1, 2], [1, 2], [3, 4], names="x,y,z")
    pageboost.refuses(f"train train.csv --label y -o m.json {arguments}", *phrases, status=status)
