"""What the commands print and write: info, synth, the report, progress and help."""

import re
import shutil
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from program import REPOSITORY, read_table, show_on_terminal, trees_of, write, write_table


def test_info_describes_what_was_packed(pageboost):
    row = np.arange(3000)
    gappy = np.where(row % 7 == 0, np.nan, row % 3)
    write_table("data.csv", row % 2, gappy, row, row * 0 + 2, row % 5, names="flag,gappy,id,w,y")
    packed = pageboost("pack data.csv --label y --weight w --max-bin 64 -o data.pgb")
    assert "packed 3000 rows x 3 features into data.pgb" in packed.stderr
    summary, features = pageboost("info data.pgb").stdout.split("\n\n")
    facts = dict(line.split(maxsplit=1) for line in summary.splitlines())
    assert facts["rows"] == "3000"
    assert facts["features"] == "3, with at most 64 bins"
    assert facts["label"] == "y, from 0 to 4, mean 2"
    assert facts["weight"] == "w"
    assert facts["pages"] == "1"
    # A row has 4 bytes of bins, a 1-byte label and a 4-byte weight.
    assert facts["decoded"] == "26.4 KiB, 9 bytes a row"
    assert [line.split() for line in features.splitlines()] == [
        ["feature", "kind", "bins", "bits", "missing", "name"],
        ["0", "number", "2", "1", "no", "flag"],
        ["1", "number", "3", "2", "yes", "gappy"],
        ["2", "number", "63", "6", "no", "id"],
    ]


def pack_summary_of(result):
    """Returns the cells of the table of columns that pack printed."""
    table = result.stderr.partition(" name\n")[2].partition("packed ")[0]
    return [re.split(r"  +", line.strip()) for line in table.splitlines()]


def test_pack_says_how_it_read_each_column(pageboost):
    rows = [
        f"{i},{'abc'[i % 3]},{i % 7 or ''},x,{['no', 'yes'][i % 2]},2,{i // 10},0\n"
        for i in range(60)
    ]
    write("data.csv", "".join(['key,town,"a\x1bge",note,y,w,query,m\n', *rows]))
    pack = "pack data.csv --label y --weight w --group query --base-margin m"
    pack += " --id key --drop note -o data.pgb"
    assert pack_summary_of(pageboost(pack)) == [
        ["1", "feature", "3 categories", "no", "town"],
        ["2", "feature", "numbers, 6 bins", "yes", "a\\x1bge"],
        ["4", "label", "2 classes", "no", "y (no, yes)"],
        ["weight", "numbers", "w"],
        ["group", "6 groups", "query"],
        ["base margin", "numbers", "m"],
        ["id", "left out", "key"],
        ["dropped", "left out", "note"],
    ]
    assert pageboost(f"{pack} --quiet").stderr == ""


def test_packs_pack_summary_of_a_wide_table_is_short(pageboost):
    table = np.tile(np.arange(4.0)[:, None], 2001)
    table[:, 1500] = 7
    table[0, 100:150] = np.nan
    write_table("data.csv", table)
    account = pack_summary_of(
        pageboost("pack data.csv --label 2000 --header no --categorical 900 -o data.pgb")
    )
    assert [row[0] for row in account] == [*"01234567", "900", "1500", "...", "2000"]
    assert account[-2][1].startswith(
        "1990 more features: 1990 of numbers, 0 of categories, 50 with"
    )


@pytest.fixture
def folders(pageboost):
    for seed, name in enumerate(["parts/a", "parts/deep/b", "held/c"]):
        Path(name).parent.mkdir(exist_ok=True)
        pageboost(f"synth --rows 200 --features 4 --seed {seed} -o {name}.csv")
    return "parts --valid held --label y --rounds 2"


def test_inputs_may_be_folders(pageboost, folders):
    files = "parts/a.csv parts/deep/b.csv --valid held/c.csv --label y --rounds 2"
    scores = [pageboost.report(job)["rounds"][-1]["metrics"] for job in [folders, files]]
    assert scores[0] == scores[1]


def test_an_output_may_not_lie_in_an_input_folder(pageboost, folders):
    Path("alias").symlink_to("parts/deep")
    pageboost.train(folders)
    for command in [
        "pack parts/ --label y -o parts/data.pgb",
        "pack parts --label y -o parts/a.csv",
        "pack . --label y -o data.pgb",
        f"train {folders} -o alias/model.json",
        f"train {folders} -o model.json --report held/report.json",
        f"sweep {folders} -o parts/out/",
        "predict model.json held -o held/scores.csv",
    ]:
        pageboost.refuses(command, "inside the input folder", status=2)
    with Path("held/scores.csv").open("w") as scores:
        result = pageboost.finish(pageboost.start("predict model.json held", stdout=scores), 2)
    assert "standard output is inside the input folder held" in result.stderr
    shutil.copy("held/c.csv", "linked.csv")
    Path("parts/link.csv").symlink_to("../linked.csv")
    pageboost.refuses("pack parts --label y -o linked.csv", "overwrite parts/link.csv", status=2)
    pageboost("pack parts --label y -o parts.pgb")


def test_info_describes_categories_groups_and_margins(pageboost):
    rows = [f"{'abc'[i % 3]},{i},{i // 100},0.5,{['no', 'yes'][i % 2]}\n" for i in range(600)]
    Path("data.csv").write_text("".join(["town,id,query,m,y\n", *rows]))
    pageboost("pack data.csv --label y --group query --base-margin m --max-bin 1024 -o data.pgb")
    summary, features = pageboost("info data.pgb").stdout.split("\n\n")
    facts = dict(line.split(maxsplit=1) for line in summary.splitlines())
    wanted = {"label": "y, 2 classes of text", "groups": "6", "margins": "1 a row"}
    assert facts.items() >= wanted.items()
    assert [line.split() for line in features.splitlines()[1:]] == [
        ["0", "category", "3", "2", "no", "town"],
        ["1", "number", "600", "10", "no", "id"],
    ]


@pytest.mark.parametrize("kind", ["csv", "pgb"])
def test_synth_depends_on_the_seed_alone(pageboost, kind):
    def generate(options):
        pageboost(f"synth --rows 20000 --features 8 {options} -o data.{kind}")
        return Path(f"data.{kind}").read_bytes()

    first = generate("--seed 3 --threads 1")
    assert generate("--seed 3 --threads 3") == first
    assert generate("--seed 4 --threads 1") != first


def test_synth_writes_the_same_rows_in_every_format(pageboost):
    for name in ["data.csv", "data.tsv", "data.pgb --page-size 16K"]:
        pageboost(f"synth --rows 5000 --features 9 -o {name}")
    assert Path("data.tsv").read_text() == Path("data.csv").read_text().replace(",", "\t")
    pageboost("pack data.csv --like data.pgb -o repacked.pgb")
    assert pageboost.train("repacked.pgb --rounds 5") == pageboost.train("data.pgb --rounds 5")
    np.testing.assert_array_equal(pageboost.predict("data.pgb"), pageboost.predict("data.csv"))


def test_synth_follows_its_formula(pageboost):
    rows = 40_000
    pageboost(f"synth --rows {rows} --features 28 -o data.csv")
    table = read_table("data.csv").astype(float)
    assert table.shape == (rows, 29)
    x, y = table[:, :-1], table[:, -1]

    # Each bound is five standard errors.
    for point in np.arange(-3, 3.5, 0.5):
        share = NormalDist().cdf(point)
        error = np.sqrt(share * (1 - share) / rows)
        assert np.abs((x < point).mean(axis=0) - share).max() < 5 * error
    assert np.abs(np.corrcoef(x.T) - np.eye(28)).max() < 5 / np.sqrt(rows)

    terms = [
        term / (1 + j / 4)
        for j in range(0, 24, 4)
        for term in [
            (x[:, j] + 1) * (x[:, j + 1] + 1) - 1,
            np.sin(2 * x[:, j + 2]),
            x[:, j + 3] / 2,
        ]
    ]
    chance = 1 / (1 + np.exp(-sum(terms)))
    assert set(y) == {0, 1}
    # The residual would correlate with a wrongly scaled term, or a feature that should be noise.
    for term in [np.ones(rows), *terms, *x.T]:
        assert abs(term @ (y - chance)) < 5 * np.sqrt(term**2 @ (chance * (1 - chance)))


def test_the_report(pageboost, device):
    pageboost("synth --rows 20000 --features 8 -o data.pgb")
    pageboost("synth --rows 1000 --features 8 --seed 1 -o test.csv")
    report = pageboost.report(
        "data.pgb --objective binary:logistic --valid test.csv --eval-metric logloss,error "
        f"--subsample 0.2 --rounds 4 --gpu-memory 64M --device {device}"
    )
    assert set(report) == {
        *["device", "processes", "subsample", "peak_gpu_bytes", "peak_host_bytes", "passes"],
        *["disk_bytes", "link_bytes", "seconds", "rounds", "samples"],
    }
    assert report["device"].startswith(device)
    assert (report["passes"], len(report["rounds"])) == (5, 4)
    assert report["disk_bytes"] >= 20000 * 8
    assert report["peak_host_bytes"] > 2**20
    if device == "cuda":
        assert 0 < report["peak_gpu_bytes"] <= 64 * 2**20
        assert report["link_bytes"] >= 20000 * 8
    else:
        assert report["peak_gpu_bytes"] == report["link_bytes"] == 0
    assert 0 < sum(each["seconds"] for each in report["rounds"]) <= report["seconds"]

    chance = pageboost.predict("test.csv").astype(float)
    y = read_table("test.csv")[:, -1]
    assert report["rounds"][-1]["metrics"] == pytest.approx(
        {
            "valid-logloss": -np.log(np.where(y == 1, chance, 1 - chance)).mean(),
            "valid-error": np.mean((chance > 0.5) != y),
        },
        rel=1e-5,
    )


@pytest.fixture
def job(pageboost):
    pageboost("synth --rows 500 --features 4 -o data.pgb")
    return "train data.pgb --valid data.pgb --rounds 3 -o model.json"


def test_progress_is_a_line_a_round_in_a_log(pageboost, job):
    result = pageboost(job)
    rounds = re.findall(r"^round (\d)/3  [\d.]+ s  valid-rmse 0\.\d+$", result.stderr, re.MULTILINE)
    assert rounds == ["1", "2", "3"]
    assert "\x1b" not in result.stderr
    assert result.stdout == ""


def test_progress_is_a_bar_on_a_terminal(pageboost, job):
    pageboost.environment["PAGEBOOST_PROGRESS_DELAY"] = "0"
    shown = show_on_terminal(pageboost, job)
    assert b"\r[######--------------] 1/3" in shown
    assert re.search(rb"\r\[#{20}\] 3/3  [\d.]+ s  valid-rmse 0\.\d+\x1b\[K\r\n$", shown)
    assert b"round 1/3" not in shown


def test_early_stopping_ends_the_bar_and_names_the_round_kept(pageboost):
    for seed, name in enumerate(["data", "valid"]):
        pageboost(f"synth --rows 300 --features 4 --seed {seed} -o {name}.csv")
    job = "train data.csv --label y --valid valid.csv --early-stopping-rounds 3 -o model.json"
    shown = show_on_terminal(pageboost, job).decode()
    kept = len(trees_of(Path("model.json").read_text()))
    assert f"\r[{'#' * 20}] {kept + 3}/{kept + 3}  " in shown
    assert f"\x1b[K\r\nround {kept} of {kept + 3} was the best" in shown


def test_a_switch_stands_alone_or_takes_its_value_after_an_equals_sign(pageboost, job):
    plain = pageboost.train("data.pgb --rounds 1")
    alone = pageboost.train("--uncertainty data.pgb --rounds 1")
    assert pageboost.train("data.pgb --rounds 1 --uncertainty=true") == alone != plain
    assert pageboost.train("data.pgb --rounds 1 --uncertainty=false") == plain
    pageboost.refuses(f"{job} --uncertainty false", "--uncertainty=false", status=2)


@pytest.mark.parametrize("option", ["quantile-alpha", "monotone-constraints"])
def test_a_list_is_given_once(pageboost, job, option):
    pageboost.refuses(f"{job} --{option} 0.5 --{option}=0.5", "given twice", status=2)


def test_repeated_lists_are_joined(pageboost):
    write("data.csv", "a,b,c,d,y\n1,2,7,4,0\n2,3,8,5,1\n3,4,9,6,1\n")
    job = "data.csv --label y --rounds 1"
    whole = pageboost.train(f"{job} --drop a,b --missing 7,4")
    assert pageboost.train(f"{job} --drop a --missing 7 --drop=b --missing 4") == whole
    assert pageboost.train(f"{job} --drop b --missing 4") != whole


def test_a_column_is_given_once(pageboost, job):
    pageboost.refuses(f"{job} --group a --qid b", "--qid is given twice", "'a'", "'b'", status=2)
    pageboost.refuses(f"{job} --label a --label b", "--label is given twice", status=2)


def test_a_setting_is_overridden_with_a_warning(pageboost, job):
    wanted = pageboost.train("data.pgb --rounds 1 --eta 0.5")
    command = "train data.pgb --rounds 1 --rounds 1 --eta 0.1 --learning-rate 0.5 --quiet -o m.json"
    assert pageboost(command).stderr == "warning: --eta is given twice; 0.5 overrides 0.1\n"
    assert Path("m.json").read_bytes() == wanted
    assert "warning: -o is given twice; b overrides m.json" in pageboost(f"{command} -o b").stderr


def test_the_model_to_continue_is_an_input_that_may_be_replaced(pageboost, job):
    pageboost.refuses(f"{job} --xgb-model model.json", "cannot open model.json")
    pageboost(job)
    again = "data.pgb --rounds 2 --xgb-model model.json"
    pageboost.refuses(f"train {again} -o new --report model.json", "overwrite", status=2)
    assert len(trees_of(pageboost.train(again))) == 5


@pytest.mark.parametrize("objective", ["multi:softmax", "binary:hinge"])
@pytest.mark.parametrize("first", [0, 1])
def test_predict_says_when_class_numbers_are_not_the_labels(pageboost, objective, first):
    write("data.csv", f"x,y\n1,{first}\n2,{first + 1}\n")
    pageboost.train(f"data.csv --label y --objective {objective}")
    assert ("--output label" in pageboost("predict model.json data.csv").stderr) == (first != 0)


def test_quiet_prints_nothing(pageboost, job):
    result = pageboost(f"{job} --quiet")
    assert result.stdout + result.stderr == ""


def test_predict_names_its_columns_and_writes_a_file_as_it_prints(pageboost):
    row = np.arange(30)
    write_table("data.csv", row, row % 3, names="x,y")
    pageboost.train("data.csv --label y --objective multi:softprob --rounds 2")
    printed = pageboost("predict model.json data.csv").stdout
    assert printed.startswith("class_0,class_1,class_2\n")
    assert pageboost("predict model.json data.csv -o out.csv").stdout == ""
    assert Path("out.csv").read_text() == printed
    margins = pageboost("predict model.json data.csv --output margin").stdout
    assert margins.startswith("margin_0,margin_1,margin_2\n")


@pytest.mark.parametrize(
    ("command", "own", "foreign"),
    [
        ("sweep", "--seeds", "--report"),
        ("pack", "--like", "--eta"),
        ("train", "--eta", "--like"),
        ("predict", "--output", "--eta"),
    ],
)
def test_help_lists_a_commands_own_options(pageboost, command, own, foreign):
    text = pageboost(f"{command} --help").stdout
    assert text == pageboost(f"help {command}").stdout
    assert f"\n  {own} " in text
    assert f"\n  {foreign} " not in text


def test_the_parameter_page_is_current(pageboost):
    page = REPOSITORY / "docs/parameters.md"
    assert page.read_text() == pageboost("help parameters").stdout


def test_the_smallest_budget_for_training_on_text_works(pageboost):
    pageboost("synth --rows 150000 --features 16 -o data.csv")
    job = "data.csv --label y --objective multi:softprob --num-class 40 --rounds 1 --max-depth 1"
    job += " --threads 100"  # so that training needs more than packing
    refusal = pageboost.refuses(f"train {job} --host-memory 28M -o model.json", "for this job")
    budget = refusal.split("--host-memory ")[1].strip()
    assert len(trees_of(pageboost.train(f"{job} --host-memory {budget}"))) == 40
