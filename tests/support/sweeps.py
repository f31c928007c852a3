"""A small sweep, and readers of what a sweep prints and writes."""

import csv
import subprocess
from html.parser import HTMLParser
from pathlib import Path

JOB = "train.csv --valid test.csv --label y --objective binary:logistic --device cpu --threads 1"
SWEEP = f"sweep {JOB} --rounds 3 -o out"


def write_data(pageboost):
    """Writes the two files that JOB names."""
    pageboost("synth --rows 1000 --features 4 -o train.csv")
    pageboost("synth --rows 300 --features 4 --seed 1 -o test.csv")


def rows_of(name="runs.csv"):
    with Path("out", name).open(newline="") as file:
        return list(csv.DictReader(file))


def columns_of(*names):
    return [tuple(row[name] for name in names) for row in rows_of()]


def options_of(row, *names):
    """Returns the options that make train repeat a row of runs.csv."""
    if row["sampler"] != "none":
        names += ("sampler", "subsample", "trees_per_pass", "refit")
    return " ".join(f"--{name} {row[name]}" for name in ("seed", *names) if row[name])


def model_of(row):
    return Path("out", row["model"]).read_bytes()


def table_of(result):
    """Returns the printed table's rows as lists of words. The recommended row starts with "*"."""
    return [line.split() for line in result.stdout.split("\n\n")[0].splitlines()[1:]]


def chosen_in(result):
    """Returns the index of the recommended row of the printed table."""
    (index,) = [i for i, row in enumerate(table_of(result)) if row[0] == "*"]
    return index


def edit_record(row, seconds=None, passes=None, metric=None):
    """Replaces figures in every round of the result file of a run that has one metric."""
    record = Path("out", row["model"]).with_suffix(".txt")
    lines = record.read_text().splitlines()
    for i in range(2, len(lines)):
        pairs = zip(lines[i].split(), [seconds, passes, metric], strict=True)
        lines[i] = " ".join(old if new is None else str(new) for old, new in pairs)
    record.write_text("\n".join(lines) + "\n")


def paste(pageboost, result):
    command = result.stdout.splitlines()[-1]
    subprocess.run(["bash", "-c", command], check=True, env=pageboost.environment)
    return Path("out/model.json").read_bytes()


class Page(HTMLParser):
    """Parses report.html into elements, each with its attributes, its own text and its children."""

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
        """Returns the elements with the tag or class `name`; only `parent`'s children if given."""
        among = parent["children"] if parent else self.elements
        return [each for each in among if name in [each["tag"], *each["class"].split()]]

    def settings(self, plot):
        """Returns the groups that draw the settings in `plot`, in the order of the table's rows."""
        drawn = self.find("setting", plot)
        return sorted(drawn, key=lambda each: int(each["class"].removeprefix("setting s")))
