"""A sweep's HTML report draws the runs correctly, and keeps the user's text as text."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from program import write
from sweeps import JOB, SWEEP, Page, model_of, paste, rows_of, table_of, write_data


@pytest.fixture(autouse=True)
def data(pageboost):
    write_data(pageboost)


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
        plots, ["passes", "passes", "subsample", "seconds", "seconds"], strict=True
    ):
        logarithmic = "log scale" in page.find("name", plot)[0]["text"]
        marks = [page.find("mark", each)[0] for each in page.settings(plot)]
        assert [mark["color"] for mark in marks] == [key["color"] for key in keys]
        places = np.array([re.findall(r"[\d.]+", mark["transform"]) for mark in marks], float)
        # The text of a y-axis label is drawn 4 pixels below its tick.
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
