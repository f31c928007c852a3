"""`pageboost plan`, and what `train` says about its memory."""

import re

import pytest

MIB = 2**20
BILLION = "--rows 1e9 --features 32 --objective binary:logistic --device auto"


@pytest.fixture
def data(pageboost):
    pageboost("synth --rows 200000 --features 16 --page-size 256K -o data.pgb")
    return "data.pgb --objective binary:logistic --rounds 2 --max-depth 3 --threads 2"


def test_a_gpu_job_is_planned_without_data_or_a_gpu(pageboost):
    pageboost.environment["CUDA_VISIBLE_DEVICES"] = ""
    plan = pageboost.plan(f"{BILLION} --subsample 0.01 --gpu-memory 2G --host-memory 6G")
    assert (plan["device"], plan["fits"], plan["round"]["passes"]) == ("cuda", True, 1)
    assert 2000 * MIB < plan["gpu_bytes"] <= 2048 * MIB
    assert plan["host_bytes"] <= 6144 * MIB
    for place in ["gpu_bytes", "host_bytes", "scratch_bytes"]:
        assert sum(buffer[place] for buffer in plan["buffers"]) == plan[place]
    buffers = {buffer["name"]: buffer for buffer in plan["buffers"]}
    assert buffers["sample"]["gpu_bytes"] == pytest.approx(1e7 * 9 / 8 * (32 + 1 + 25), rel=1e-4)
    state = buffers["row state"]
    assert state["gpu_bytes"] + state["host_bytes"] == pytest.approx(4e9, rel=1e-4)
    on_disk = plan["pages"]["disk"] / sum(plan["pages"].values())
    assert plan["round"]["disk_bytes"] == pytest.approx(33e9 * on_disk, rel=0.01)


@pytest.mark.parametrize(("subsample", "depth"), [(1, 17), (0.1, 9)])
def test_the_smallest_gpu_budget_grows_with_neither_rows_nor_leaves(pageboost, subsample, depth):
    """Without a sample, both trees are deep enough to give each row a four-byte node number."""
    job = f"--features 40 --subsample {subsample} --device cuda --gpu-memory 1G"
    small = pageboost.plan(f"{job} --rows 1e6 --max-depth {depth}")
    large = pageboost.plan(f"{job} --rows {2**39} --max-depth 100")
    assert large["smallest_gpu_bytes"] <= small["smallest_gpu_bytes"] + 2 * (100 - depth) * 16 < MIB


@pytest.mark.parametrize(("rows", "features"), [(2**31 + 1000, 1), (2_000_000, 2500), (2**39, 32)])
@pytest.mark.parametrize(
    ("job", "row_bytes"),
    [("--max-depth 8", 13), ("--max-depth 9", 14), ("--max-depth 17", 16), ("--subsample 0.1", 4)],
)
def test_counts_past_32_bits_stay_whole(pageboost, rows, features, job, row_bytes):
    plan = pageboost.plan(f"--rows {rows} --features {features} {job} --host-memory 1G")
    state = next(buffer for buffer in plan["buffers"] if buffer["name"] == "row state")
    wanted = rows * row_bytes
    assert state["host_bytes"] + state["scratch_bytes"] == pytest.approx(wanted, abs=5 * 4096)
    assert plan["rows"] == rows


def test_deep_trees_leave_room_for_data_that_fits(pageboost):
    job = "--rows 1e6 --features 40 --objective multi:softprob --num-class 3 --max-depth 100"
    plan = pageboost.plan(f"{job} --device cuda --gpu-memory 128M")
    assert plan["round"]["link_bytes"] == plan["round"]["disk_bytes"] == 0


def test_deep_trees_leave_room_for_a_sample_that_fits(pageboost):
    plan = pageboost.plan(f"{BILLION} --subsample 0.01 --gpu-memory 1G --max-depth 12")
    assert [buffer["host_bytes"] for buffer in plan["buffers"] if buffer["name"] == "sample"] == [0]


@pytest.mark.parametrize("subsample", [1, 0.5])
def test_passes_for_trees_in_pieces_are_counted(pageboost, subsample):
    pageboost("synth --rows 40000 --features 16 --page-size 64K -o data.pgb")
    job = "data.pgb --objective binary:logistic --threads 2 --rounds 3 --eta 0.01 --max-depth 5"
    job += f" --subsample {subsample} --trees-per-pass 1"
    job += f" --host-memory {pageboost.plan(job)['smallest_host_bytes']}"
    passes = pageboost.report(job)["passes"] - pageboost.report(f"{job} --rounds 2")["passes"]
    assert passes > (2**5 - 1 if subsample == 1 else 1)
    assert passes == pageboost.plan(job)["round"]["passes"]


def test_an_absurd_plan_does_not_wrap(pageboost):
    plan = pageboost.plan("--rows 4e9 --features 2000 --max-depth 100 --host-memory 1G")
    assert plan["round"]["disk_bytes"] == 2**62


def test_auto_needs_the_size_of_a_gpu_that_is_not_there(pageboost):
    job = "plan --rows 1000 --features 4 --device cuda:99"
    assert "assumed to have unlimited memory, because" in pageboost(job).stdout
    pageboost.refuses(f"{job} --subsample auto", "give --gpu-memory", status=2)


def test_the_text_has_the_buffers_and_budgets_that_work(pageboost, data):
    before = pageboost.files()
    text = pageboost(f"plan {data} --valid data.pgb -o model.json --report report.json").stdout
    assert pageboost.files() == before
    for line in [
        "histograms ",
        "valid: page cache ",
        "total ",
        "pages: 13 in memory",
        "a round: 3 pass",
    ]:
        assert f"\n{line}" in text
    budgets = text.split("smallest budgets: ")[1]
    assert pageboost.train(f"{data} --valid data.pgb {budgets}") == pageboost.train(data)


def test_a_budget_that_is_too_small_fails_with_the_plan(pageboost, data):
    plan = pageboost.plan(f"{data} --host-memory 100K", status=1)
    assert not plan["fits"]
    assert plan["smallest_host_bytes"] == pageboost.plan(data)["smallest_host_bytes"]


def test_the_smallest_budget_for_text_covers_packing(pageboost):
    pageboost("synth --rows 3000 -o data.csv")
    job = "data.csv --label y --rounds 1 --threads 2"
    least = pageboost.plan(job)["smallest_host_bytes"]
    pageboost.train(f"{job} --host-memory {least}")
    pageboost.refuses(f"train {job} --host-memory {least - 1} -o model.json", "smallest")


def test_a_shape_needs_no_less_than_its_file(pageboost, data):
    shape = data.replace("data.pgb", "--rows 200000 --features 16 --page-size 256K")
    wanted = pageboost.plan(data)["smallest_host_bytes"]
    assert wanted <= pageboost.plan(shape)["smallest_host_bytes"] <= wanted + 256 * 1024


def test_auto_takes_the_rate_that_the_log_names(pageboost, data, device):
    job = f"{data} --device {device} --{'host' if device == 'cpu' else 'gpu'}-memory 5M"
    unsampled = pageboost(f"train {job} -o model.json").stderr
    saving = r"^warning: .* about 6 times; --subsample auto .* about 2 times, as --subsample (\S+)$"
    rate = re.search(saving, unsampled, re.MULTILINE)[1]
    assert "warning" not in pageboost(f"train {job} --subsample 1 -o model.json").stderr
    streamed = pageboost(f"train {job} --subsample 0.9 -o model.json").stderr
    assert f"streamed to the same model; the largest that fits is --subsample {rate}\n" in streamed

    assert pageboost.report(f"{job} --subsample auto")["subsample"] == float(rate)
    assert pageboost.plan(f"{job} --subsample auto")["subsample"] == float(rate)
    assert pageboost.train(f"{job} --subsample auto") == pageboost.train(
        f"{data} --subsample {rate}"
    )


@pytest.mark.parametrize("budget", ["600M", "1.5G"])
def test_auto_leaves_the_refit_room_for_a_single_pass(pageboost, budget):
    job = "--rows 8e6 --features 512 --max-depth 8 --eta 0.1 --rounds 200 --device cuda"
    job += f" --gpu-memory {budget} --host-memory 16G"
    largest = pageboost.plan(job)["largest_subsample"]
    assert pageboost.plan(f"{job} --subsample {largest}")["round"]["passes"] >= 4
    auto = pageboost.plan(f"{job} --subsample auto")
    assert auto["round"]["passes"] == 1
    assert largest / 4 <= auto["subsample"] < largest
    assert pageboost.plan(f"{job} --subsample {1.25 * auto['subsample']}")["round"]["passes"] > 1
    advice = pageboost(f"plan {job}")
    assert f"as --subsample {auto['subsample']}\n" in advice.stdout + advice.stderr

    unrefitted = f"{job} --refit none"
    assert (
        pageboost.plan(f"{unrefitted} --subsample auto")["subsample"]
        == pageboost.plan(unrefitted)["largest_subsample"]
    )


def test_auto_keeps_every_row_that_fits(pageboost, data):
    log = pageboost(f"train {data} --subsample auto -o model.json").stderr
    assert "--subsample auto is --subsample 1, because every row fits" in log


def test_scratch_that_cannot_be_had_fails_before_training(pageboost, data):
    job = f"train {data} --host-memory 3M -o model.json"
    pageboost.refuses(f"{job} --scratch absent", "absent (--scratch)")
    full = ["sh", "-c", 'trap "" XFSZ; ulimit -f 100; exec "$@"', "sh"]
    log = pageboost.finish(pageboost.start(job, wrapper=full), status=1).stderr
    assert "cannot make room for" in log
    assert "round 1/" not in log


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("", "--rows and --features"),
        ("--rows 10", "--rows and --features"),
        ("data.pgb --rows 10", "not both"),
        ("--rows 10 --features 2 --objective multi:softprob", "--num-class"),
        ("--rows 10 --features 2 --valid data.pgb", "training data"),
        (f"--rows {2**39 + 1} --features 1", f"to {2**39}"),
    ],
)
@pytest.mark.usefixtures("data")
def test_a_wrong_call(pageboost, arguments, phrase):
    pageboost.refuses(f"plan {arguments}", phrase, status=2)
