"""pageboost sweep: its runs, its choice, its folder and its page."""

import csv
import os
import re
import shlex
import shutil
import signal
import statistics
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from program import trees_of, write
from test_commands import show_on_terminal

JOB = "train.csv --valid test.csv --label y --objective binary:logistic --device cpu --threads 1"
SWEEP = f"sweep {JOB} --rounds 3 -o out"


@pytest.fixture(autouse=True)
def data(pageboost):
    pageboost("synth --rows 1000 --features 4 -o train.csv")
    pageboost("synth --rows 300 --features 4 --seed 1 -o test.csv")


def rows_of(name="runs.csv"):
    with Path("out", name).open(newline="") as file:
        return list(csv.DictReader(file))


def columns_of(*names):
    return [tuple(row[name] for name in names) for row in rows_of()]


def options_of(row, *names):
    """What makes train repeat a row of runs.csv."""
    if row["sampler"] != "none":
        names += ("sampler", "subsample", "trees_per_pass")
    return " ".join(f"--{name} {row[name]}" for name in ("seed", *names) if row[name])


def model_of(row):
    return Path("out", row["model"]).read_bytes()


def table_of(result):
    """The rows under the headings, as words. The chosen one starts with a star."""
    return [line.split() for line in result.stdout.split("\n\n")[0].splitlines()[1:]]


def paste(pageboost, result):
    command = result.stdout.splitlines()[-1]
    subprocess.run(["bash", "-c", command], check=True, env=pageboost.environment)
    return Path("out/model.json").read_bytes()


class Page(HTMLParser):
    """Every element of the report, each with its attributes, its own text and its children."""

    def __init__(self):
        super().__init__()
        self.open = [{"children": [], "text": ""}]
        self.elements = []
        self.feed(Path("out/report.html").read_text())
        assert len(self.open) == 1

    def handle_starttag(self, tag, attrs):
        element = {"tag": tag, "class": "", "text": "", "children": [], **dict(attrs)}
        self.elements.append(element)
        self.open[-1]["children"].append(element)
        if tag != "meta":
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop()["tag"] == tag

    def handle_data(self, data):
        self.open[-1]["text"] += data

    def find(self, name, parent=None):
        """By tag or by class, among the parent's children or else everywhere."""
        among = parent["children"] if parent else self.elements
        return [each for each in among if name in [each["tag"], *each["class"].split()]]

    def settings(self, plot):
        """In the table's order."""
        drawn = self.find("setting", plot)
        return sorted(drawn, key=lambda each: int(each["class"].removeprefix("setting s")))


@pytest.mark.unsanitized
def test_a_sweep_of_sampling(pageboost):
    result = pageboost(
        f"{SWEEP} --sampler uniform,gradient --subsample 0.05,0.1,0.3 --trees-per-pass 1,4,16 "
        "--seeds 3"
    )
    sampled = [
        (sampler, trees, rate)
        for sampler in ["uniform", "gradient"]
        for trees in ["1", "4", "16"]
        for rate in ["0.05", "0.1", "0.3"]
    ]
    assert columns_of("sampler", "trees_per_pass", "subsample", "seed") == [
        (*setting, seed) for setting in [("none", "1", "1"), *sampled] for seed in "012"
    ]
    assert result.stderr.count("reading train.csv") == 1
    assert re.findall(r"^run (\d+)/57 ", result.stderr, re.MULTILINE) == [
        str(number) for number in range(1, 58)
    ]
    assert "\x1b" not in result.stderr

    rows = rows_of()
    table = table_of(result)
    assert len(table) == 19
    baseline = statistics.mean(float(row["valid-logloss"]) for row in rows[:3])
    for number, setting in enumerate(sampled, 1):
        losses = [float(row["valid-logloss"]) for row in rows[3 * number : 3 * number + 3]]
        mean = statistics.mean(losses)
        assert [word for word in table[number] if word != "*"][:6] == [
            *setting,
            f"{mean:.5f}",
            f"{statistics.stdev(losses):.5f}",
            f"{mean / baseline - 1:.2%}",
        ]


def test_each_run_is_the_matching_train(pageboost, device):
    job = JOB.replace("cpu", device) + " --rounds 4 --eval-metric error,logloss"
    result = pageboost(
        f"sweep {job} --max-bin 8,64 --sampler uniform,gradient,goss --subsample 0.4 "
        "--trees-per-pass 2 --hessian-weight 1 --top-rate 0.1 --seed 7 -o out"
    )
    assert result.stderr.count("reading train.csv") == 2
    rows, curves = rows_of(), rows_of("curves.csv")
    assert len(rows) == 8
    assert len(curves) == 8 * 4
    for number, row in enumerate(rows):
        report = pageboost.report(
            f"{job} {options_of(row, 'max_bin', 'hessian_weight', 'top_rate')}"
        )
        assert model_of(row) == Path("model.json").read_bytes()
        assert int(row["passes"]) == report["passes"]
        assert int(row["planned_gpu_bytes"]) == report["peak_gpu_bytes"]
        curve = curves[4 * number : 4 * number + 4]
        for point, each in zip(curve, report["rounds"], strict=True):
            assert {name: float(point[name]) for name in each["metrics"]} == each["metrics"]
        assert curve[-1].pop("round") == "4"
        assert curve[-1].items() <= row.items()


def test_settings_that_come_to_one_run_are_run_once(pageboost):
    pageboost(
        f"{SWEEP} --subsample 1.0,0.5,5e-1,1 --sampler uniform,gradient,goss "
        "--hessian-weight 0,1 --top-rate 0.1,0.2"
    )
    assert columns_of("sampler", "hessian_weight", "top_rate", "subsample") == [
        ("none", "", "", "1"),
        ("uniform", "", "", "0.5"),
        ("gradient", "0", "", "0.5"),
        ("gradient", "1", "", "0.5"),
        ("goss", "", "0.1", "0.5"),
        ("goss", "", "0.2", "0.5"),
    ]


@pytest.mark.unsanitized
@pytest.mark.parametrize(("metric", "sign"), [("logloss", 1), ("auc", -1)])
def test_the_choice_is_the_fastest_within_the_tolerance(pageboost, metric, sign):
    sweep = f"{SWEEP} --eval-metric {metric} --max-depth 1,4 --subsample 0.02,0.5 --seeds 2"
    pageboost(sweep)
    # Real times are noise at this size, so the records get times that fall as the metric worsens.
    rows = rows_of()
    for row in rows:
        record = Path("out", row["model"]).with_suffix(".txt")
        seconds = f"{5 - sign * float(row[f'valid-{metric}'])} "
        record.write_text(re.sub(r"(?m)^\d\S* ", seconds, record.read_text()))
    means = sign * np.array([float(row[f"valid-{metric}"]) for row in rows]).reshape(6, 2).mean(1)
    best = min(means[0], means[3])
    worse = (means - best) / abs(best)
    assert (worse > 0).sum() >= 3
    for wanted in np.flatnonzero(worse >= 0):
        result = pageboost(f"{sweep} --tolerance {100 * worse[wanted] + 1e-6}%")
        assert [i for i, row in enumerate(table_of(result)) if row[0] == "*"] == [wanted]
        assert "best baseline (max-depth 4)" in result.stdout
        assert paste(pageboost, result) == model_of(rows[2 * wanted])


def test_early_stopping_reports_the_round_kept(pageboost):
    job = f"{JOB} --early-stopping-rounds 3 --eta 1"
    pageboost(f"sweep {job} -o out")
    (row,) = rows_of()
    losses = [float(point["valid-logloss"]) for point in rows_of("curves.csv")]
    assert float(row["valid-logloss"]) == min(losses) < losses[-1]
    assert int(row["rounds_kept"]) == len(trees_of(model_of(row))) == len(losses) - 3
    assert model_of(row) == pageboost.train(job)


def test_a_model_to_add_to_is_an_input(pageboost):
    pageboost.train(f"{JOB} --rounds 2")
    sweep = f"{SWEEP} --xgb-model model.json --subsample 0.5"
    assert len(trees_of(paste(pageboost, pageboost(sweep)))) == 5
    pageboost.refuses(f"{SWEEP} --subsample 0.5", "holds another sweep", status=2)
    pageboost.train(f"{JOB} --rounds 1")
    pageboost.refuses(sweep, "model.json, has changed", status=2)


def test_memory_is_each_runs_own(pageboost):
    pageboost(f"{SWEEP} --num-parallel-tree 1,40 --seeds 2")
    planned = [int(row["planned_host_bytes"]) for row in rows_of()]
    plans = [pageboost.plan(f"{JOB} --rounds 3 --num-parallel-tree {n}") for n in [1, 1, 40, 40]]
    assert planned == [plan["host_bytes"] for plan in plans]
    assert planned[1] < planned[2]


def make_fastest(row):
    record = Path("out", row["model"]).with_suffix(".txt")
    record.write_text(re.sub(r"(?m)^[\d.e-]+ ", "1e-9 ", record.read_text()))


def test_an_automatic_rate_is_shown_and_pasted(pageboost):
    pageboost("synth --rows 60000 --features 32 --page-size 64K -o big.pgb")
    job = "big.pgb --valid big.pgb --device cpu --threads 1 --rounds 1 --max-depth 1"
    budget = pageboost.plan(f"{job} --subsample 0.1")["smallest_host_bytes"] + 2**20
    job += f" --host-memory {budget} --subsample auto"
    rate = pageboost.report(job)["subsample"]
    sweep = f"sweep {job} --tolerance 50% -o out"
    pageboost(sweep)
    assert columns_of("subsample", "subsample_used") == [("1", "1"), ("auto", str(rate))]
    make_fastest(rows_of()[1])
    result = pageboost(sweep)
    assert table_of(result)[1][:2] == ["*", f"auto={rate}"]
    assert f"--subsample {rate} " in result.stdout.splitlines()[-1]
    assert paste(pageboost, result) == model_of(rows_of()[1])
    page = Page()
    assert all(page.find("mark", each) for each in page.settings(page.find("plot")[2]))


def test_an_automatic_rate_that_keeps_every_row_is_not_chosen(pageboost):
    sweep = f"{SWEEP} --subsample auto"
    pageboost(sweep)
    make_fastest(rows_of()[1])
    assert [row[0] for row in table_of(pageboost(sweep))] == ["*", "auto=1"]


def test_a_budget_that_is_too_small_fails_alone(pageboost):
    result = pageboost(f"{SWEEP} --host-memory 0.2G,900K --subsample 0.5", status=1)
    assert result.stderr.index("host-memory 900K cannot run") < result.stderr.index("run 1/2")
    assert result.stderr.count("reading train.csv") == 2
    assert "2 runs failed" in result.stderr
    rows = rows_of()
    assert ["--host-memory" in row["error"] for row in rows] == [True, True, False, False]
    assert [row["valid-logloss"] == "" for row in rows] == [True, True, False, False]
    assert ["failed" in row for row in table_of(result)] == [True, True, False, False]
    assert paste(pageboost, result) in map(model_of, rows[2:])
    assert any(rows[0]["error"] in each["text"] for each in Page().find("p"))


@pytest.mark.parametrize(
    ("options", "phrase", "status"),
    [
        ("--subsample 0.1,2", "subsample cannot be '2'", 2),
        ("--subsample 0.1,", "subsample cannot be ''", 2),
        ("--subsample 0.1, 0.2", "commas and no spaces", 1),
        ("--huber-slope 1,2", "each --huber-slope has a metric of its own", 2),
        ("--huber-slope 1,2 --eval-metric mae,mphe", "is part of mphe", 2),
        ("--ndcg-exp-gain=true,false --eval-metric ndcg@3", "is part of ndcg@3", 2),
        ("--tweedie-variance-power 1.1,1.9 --eval-metric tweedie-nloglik", "is part of", 2),
        ("--eta 0.1 --eta 0.2", "given twice", 2),
        ("--sampler uniform,goss", "without a --subsample", 2),
        ("--subsample 1 --trees-per-pass 2", "without a --subsample", 2),
        ("--subsample 0.5 --top-rate 0.1", "without --sampler goss", 2),
        ("--grow-policy depthwise,lossguide", "grow-policy lossguide: ", 2),
        ("--max-cat-threshold 4,8", "--categorical", 2),
        ("--seeds 0", "--seeds cannot be", 2),
        ("--seeds 2 --seed 1,2", "one or the other", 2),
        ("--tolerance 1", "percentage", 2),
        ("--report run.json", "no effect on 'sweep'", 2),
        ("--valid -", "pack", 2),
        ("--host-memory 1K,2K", "--host-memory", 1),
        ("-o train.csv", "overwrite", 2),
        ("-o no/such", "cannot create no/such", 1),
        (
            " ".join(f"--{name} 1,2,3,4,5,6,7,8,9" for name in ["eta", "alpha", "gamma", "lambda"]),
            "shorter lists",
            2,
        ),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_run(pageboost, options, phrase, status):
    pageboost.refuses(f"{SWEEP} {options}", phrase, status=status)


def test_runs_are_compared_by_one_metric(pageboost):
    pageboost.refuses("sweep train.csv --label y -o out", "--valid", status=2)
    sweep = SWEEP.replace("binary:logistic", "binary:logistic,reg:squarederror")
    pageboost.refuses(sweep, "--eval-metric", status=2)
    assert len(table_of(pageboost(f"{sweep} --eval-metric rmse"))) == 2
    powers = "--objective reg:tweedie --tweedie-variance-power 1.1,1.9"
    sweep = SWEEP.replace("--objective binary:logistic", powers)
    result = pageboost(f"{sweep} --eval-metric tweedie-nloglik,tweedie-nloglik@1.5 -o other")
    assert len(table_of(result)) == 2


def test_a_killed_sweep_carries_on(pageboost):
    sweep = f"{SWEEP} --subsample 0.3,0.6 --seeds 3"
    pageboost(f"{sweep} --seeds 1")
    # Saving the fifth run's model waits for a reader, which never comes.
    pipe = Path("out", rows_of()[1]["model"].replace("-0.", "-1."))
    os.mkfifo(pipe)
    process = pageboost.start(sweep)
    try:
        assert any(line.startswith("run 4/9") for line in process.stderr)
        assert "another sweep is running" in pageboost(sweep, status=1).stderr
    finally:
        process.kill()
    pageboost.finish(process, status=-signal.SIGKILL)
    pipe.unlink()
    finished = {path: path.read_bytes() for path in Path("out/runs").glob("*.txt")}
    assert all(row["model"] for row in rows_of())
    assert Page().find("plot")

    assert re.findall(r"(?m)^run (\d)/9", pageboost(sweep).stderr) == list("56789")
    assert all(path.read_bytes() == record for path, record in finished.items())
    names = ["curves.csv", "report.html", "runs", "runs.csv", "sweep.txt"]
    assert sorted(path.name for path in Path("out").iterdir()) == names
    resumed = columns_of("subsample", "seed", "valid-logloss", "model")
    shutil.rmtree("out")
    pageboost(sweep)
    assert columns_of("subsample", "seed", "valid-logloss", "model") == resumed


def test_a_finished_sweep_is_shown_again_without_packing(pageboost):
    first = pageboost(f"{SWEEP} --subsample 0.5")
    files = pageboost.files()
    again = pageboost(f"{SWEEP} --subsample 0.50")
    assert again.stdout == first.stdout
    assert "reading" not in again.stderr
    assert pageboost.files() == files


@pytest.mark.parametrize("length", [0, 30, -30, -1])
def test_a_damaged_record_is_run_again(pageboost, length):
    pageboost(SWEEP)
    before = columns_of("valid-logloss")
    (record,) = Path("out/runs").glob("*.txt")
    record.write_bytes(record.read_bytes()[:length])
    assert "damaged" in pageboost(SWEEP).stderr
    assert columns_of("valid-logloss") == before


def test_more_values_and_seeds_extend_a_sweep(pageboost):
    def extend(options, runs_made, runs):
        before = set(columns_of("model", "seconds")) if Path("out").exists() else set()
        assert f"{runs_made} run" in pageboost(f"{SWEEP} {options}").stderr
        assert len(rows_of()) == runs
        assert before < set(columns_of("model", "seconds"))

    extend("--subsample 0.5", 2, 2)
    extend("--subsample 0.2,0.5", 1, 3)
    extend("--subsample 0.7", 1, 4)
    extend("--subsample 0.5 --seeds 2", 2, 6)
    extend("--subsample 0.5 --eta 0.3,0.1", 2, 8)
    assert columns_of("eta", "subsample", "seed")[:2] == [("0.1", "1", "0"), ("0.1", "0.5", "0")]


def test_another_sweeps_folder_is_refused(pageboost):
    sweep = f"{SWEEP} --eta 0.1 --drop f3"
    pageboost(sweep)
    shutil.copy("train.csv", "copy.csv")
    assert "0 runs to make" in pageboost(sweep.replace("train.csv", "copy.csv")).stderr
    for old, new, phrase in [
        ("--eta 0.1", "--eta 0.2,0.3", "its --eta is 0.1, and this call's is 0.2,0.3"),
        ("--eta 0.1", "", "its --eta is 0.1, and this call's is 0.3"),
        ("--drop f3", "--drop f3,f2", "its --drop is f3, and this call's is f3,f2"),
        ("-o ", "--max-bin 16 -o ", "its --max-bin is unset"),
        ("train.csv", "test.csv", "training data was copy.csv, and test.csv is different"),
        ("test.csv", "train.csv", "validation set was test.csv"),
        ("-o ", "--valid train.csv -o ", "no validation set 2"),
    ]:
        pageboost.refuses(sweep.replace(old, new), "out holds another sweep", phrase, status=2)
    manifest = Path("out/sweep.txt").read_text()
    write("out/sweep.txt", re.sub("version: .*", "version: 0.0.1", manifest))
    pageboost.refuses(sweep, "version 0.0.1 of pageboost ran it", status=2)
    write("out/sweep.txt", manifest)
    # The same size, so that only its bytes can tell.
    write("test.csv", Path("test.csv").read_text().replace(",1\n", ",0\n", 1))
    pageboost.refuses(sweep, "test.csv, has changed", status=2)


def test_a_changed_part_of_a_folder_is_noticed(pageboost):
    Path("parts").mkdir()
    Path("train.csv").rename("parts/1.csv")
    sweep = SWEEP.replace("train.csv", "parts")
    pageboost(sweep)
    write("parts/_SUCCESS", "")
    assert "0 runs to make" in pageboost(sweep).stderr
    shutil.copy("test.csv", "parts/2.csv")
    pageboost.refuses(sweep, "parts, has changed", status=2)


def test_runs_on_the_cpu_do_not_join_runs_on_a_gpu(pageboost):
    pageboost.environment["CUDA_VISIBLE_DEVICES"] = ""
    sweep = SWEEP.replace("--device cpu", "")
    pageboost(sweep)
    (record,) = Path("out/runs").glob("*.txt")
    record.write_text(record.read_text().replace("gpu_bytes 0", "gpu_bytes 4096"))
    assert "had a GPU and this one has none" in pageboost(f"{sweep} --seeds 2", status=1).stderr


@pytest.mark.parametrize("name", ["runs", "runs.csv", "curves.csv", "report.html", "sweep.txt"])
def test_the_users_own_files_are_kept(pageboost, name):
    Path("out").mkdir()
    write(f"out/{name}", "mine")
    pageboost.refuses(SWEEP, f"out/{name} is not from a sweep", status=2)
    Path("out", name).rename("out/notes.txt")
    pageboost(SWEEP)
    assert Path("out/notes.txt").read_text() == "mine"


def test_the_users_names_stay_text(pageboost):
    name = "-<img src=x onerror='a'> \"$(touch made)\" é\x1b&amp;" + "n" * 150
    label = "=<script>`touch made`</script>"
    write(name, Path("train.csv").read_text().replace(",y\n", f",{label}\n"))
    options = ["--label", label, f"--valid={name}", "--uncertainty", "--", name]
    result = pageboost(f"sweep --device cpu --rounds 2 -o out {shlex.join(options)}")
    assert "\x1b" not in result.stdout
    assert paste(pageboost, result) == model_of(rows_of()[0])
    assert not Path("made").exists()
    page = Page()
    assert not page.find("img") + page.find("script")
    assert page.find("h1")[0]["text"] == "Sweep of " + name.replace("\x1b", "\\x1b")
    assert page.find("pre")[0]["text"] == result.stdout.splitlines()[-1]


def test_the_plots_put_each_setting_where_their_axes_say(pageboost):
    pageboost(f"{SWEEP} --subsample 0.05,0.5 --sampler uniform,gradient --max-depth 1,2,3,4,5")
    page, rows = Page(), rows_of()
    assert not any({"src", "href"} & set(element) for element in page.elements)
    keys = [page.find("mark", page.find("key", entry)[0])[0] for entry in page.find("li")]
    assert len({(key["color"], key["d"], key["class"]) for key in keys}) == len(rows) == 25
    assert len(page.find("tr")) == 26

    plots = page.find("plot")
    for plot, across in zip(
        plots, ["seconds", "passes", "subsample", "seconds", "passes"], strict=True
    ):
        logarithmic = "log scale" in page.find("name", plot)[0]["text"]
        marks = [page.find("mark", each)[0] for each in page.settings(plot)]
        assert [mark["color"] for mark in marks] == [key["color"] for key in keys]
        places = np.array([re.findall(r"[\d.]+", mark["transform"]) for mark in marks], float)
        # A label of the upward axis has its baseline 4 pixels below its tick.
        for axis, column, stretch, drawn in [
            ("x", across, np.log if logarithmic else np.array, places[:, 0]),
            ("y", "valid-logloss", np.array, places[:, 1] + 4),
        ]:
            ticks = np.array([[tick["text"], tick[axis]] for tick in page.find(axis, plot)], float)
            assert len(ticks) >= 2
            line = np.polyfit(stretch(ticks[:, 0]), ticks[:, 1], 1)
            values = stretch([float(row[column]) for row in rows])
            np.testing.assert_allclose(drawn, np.polyval(line, values), atol=1)


def test_the_page_copes_with_one_setting(pageboost):
    pageboost(f"sweep {JOB} --rounds 1 -o out")
    page = Page()
    assert [len(page.settings(plot)) for plot in page.find("plot")] == [1] * 5
    assert not re.search(r"\b(nan|inf)\b", Path("out/report.html").read_text())


def test_a_setting_that_diverges_does_not_flatten_the_others(pageboost):
    job = JOB.replace("binary:logistic", "reg:squarederror")
    pageboost(f"sweep {job} --rounds 10 --eta 0.3,9 --subsample 0.5 -o out")
    assert float(rows_of()[-1]["valid-rmse"]) > 1e6
    page = Page()
    for plot in page.find("plot"):
        assert max(float(tick["text"]) for tick in page.find("y", plot)) < 1
        arrows = [bool(page.find("text", each)) for each in page.settings(plot)]
        assert arrows == [False, False, True, True]


def test_a_metric_that_is_not_a_number_chooses_nothing(pageboost):
    sweep = f"{SWEEP} --subsample 0.5"
    pageboost(sweep)
    for count, row in enumerate(reversed(rows_of())):
        record = Path("out", row["model"]).with_suffix(".txt")
        record.write_text(re.sub(r"(?m) 0\.\d+$", " nan", record.read_text()))
        result = pageboost(f"{sweep} --tolerance 1000%")
        assert [row[0] == "*" for row in table_of(result)] == [count == 0, False]
        assert rows_of()[1]["valid-logloss"] == table_of(result)[1][1] == "nan"
        page = Page()
        assert len(page.find("plot")) == (5 if count == 0 else 0)
        assert not any(
            "nan" in each.get(key, "")
            for each in page.elements
            for key in ["d", "points", "transform"]
        )
    assert "no setting is chosen" in result.stdout


def test_progress_on_a_terminal_and_none_when_quiet(pageboost):
    shown = show_on_terminal(pageboost, f"{SWEEP} --subsample 0.5")
    assert b"\rrun 2/2  [######--------------] 1/3" in shown
    assert b"\r\x1b[Krun 2/2  subsample 0.5, seed 0: valid-logloss 0." in shown
    result = pageboost(f"{SWEEP} --subsample 0.5 --seeds 2 --quiet")
    assert result.stderr == ""
    assert len(table_of(result)) == 2
