"""Tables and models at URLs and in open files, which must give what their local paths give."""

import contextlib
import functools
import gzip
import http.server
import io
import os
import resource
import signal
import sys
import threading
import zipfile

import fsspec
import numpy as np
import pytest
from samples import NAMES, SMALL, frame, run_python, start_python

import pageboost

TOKEN = {"headers": {"Authorization": "Bearer open-sesame"}}


def sales(rows=600, seed=0):
    table = frame(rows, seed)
    table["shop"] = np.random.default_rng(seed).choice(["Köln", "NA", "x y"], rows)
    return table.assign(y=table.y + 9 * (table.shop == "x y"))


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves a folder. Names with "private" need TOKEN, and those with "cut" end early."""

    def send_head(self):
        self.server.paths.append(self.path)
        if "private" in self.path and self.headers["Authorization"] != "Bearer open-sesame":
            return self.send_error(403)
        return super().send_head()

    def copyfile(self, source, output):
        with contextlib.suppress(ConnectionError):
            output.write(source.read(5000 if "cut" in self.path else -1))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def files(folder):
    """Writes tables of several kinds to data/, and copies them to memory://data."""
    table, data = sales(), folder / "data"
    (data / "parts").mkdir(parents=True)
    table.to_parquet(data / "one.parquet")
    table.to_csv(data / "my one.csv.gz", index=False, sep=";", decimal=",")
    table.to_parquet(data / "hive", partition_cols=["shop"])
    (data / "hive/_temporary").mkdir()
    (data / "hive/_temporary/half.parquet").write_text("PAR1")
    (data / "parts/_SUCCESS").write_text("done")
    for number in (2, 10):
        sales(300, number).to_csv(data / f"parts/{number}.csv", index=False)
    memory = fsspec.filesystem("memory")
    memory.put(str(data), "/data", recursive=True)
    yield memory
    memory.rm("/data", recursive=True)
    assert not list(folder.glob("pageboost-*"))


@pytest.fixture
def server(files, folder, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url, server.paths = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def model(data, **params):
    return pageboost.train(SMALL | params, data, label="y")


@pytest.mark.parametrize("protocol", ["plain", "file", "memory", "http"])
@pytest.mark.parametrize("name", ["one.parquet", "my one.csv.gz", "hive/", "parts/*", "hive/shop*"])
def test_a_url_gives_the_model_and_predictions_of_its_path(server, folder, protocol, name):
    root = {"file": folder.as_uri() + "/", "memory": "memory://", "http": server.url + "/"}
    is_escaped = protocol in ("file", "http")
    url = root.get(protocol, "") + "data/" + (name.replace(" ", "%20") if is_escaped else name)
    paths = sorted(path for path in folder.glob("data/" + name) if path.name != "_SUCCESS")
    expected = pageboost.train(SMALL, paths, label="y", evals={"same": paths})
    assert "shop" in expected.get_score()
    found = pageboost.train(SMALL, url, label="y", evals={"same": url})
    assert (found.save_raw(), found.history) == (expected.save_raw(), expected.history)
    np.testing.assert_array_equal(expected.predict(url), expected.predict(paths))
    assert not any("half" in path for path in server.paths)


def test_open_files_give_the_model_of_their_path(files):
    text = sales().to_csv(index=False)
    with open("latin.csv", "w", encoding="latin-1") as file:
        file.write("a title\n" + text)
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("sales.csv", text)
    with open("sales.csv", "w") as file:
        file.write(text)
    expected = model("sales.csv").save_raw()
    with (
        open("sales.csv", "rb") as binary,
        open("latin.csv", encoding="latin-1") as latin,
        gzip.open("data/my one.csv.gz") as unzipped,
        open("data/one.parquet", "rb") as parquet,
    ):
        latin.readline()
        in_memory = io.StringIO(text), io.BytesIO(gzip.compress(text.encode()))
        others = fsspec.open("memory://data/one.parquet"), "zip://sales.csv::all.zip"
        for data in (binary, latin, unzipped, parquet, *in_memory, *others):
            assert model(data).save_raw() == expected
        assert not binary.closed
        with pytest.raises(pageboost.UsageError, match=r"sales.csv is at its end.*seek\(0\)"):
            model(binary)
    with pytest.raises(pageboost.FileError, match="cannot read sales.csv.*closed file"):
        model(binary)
    with open("latin.csv") as wrong, pytest.raises(pageboost.DataError, match="right encoding"):
        model(wrong)


def test_files_urls_and_paths_form_one_table_with_labels_beside_it(files):
    with open("data/one.parquet", "rb") as file:
        mixed = [file, "memory://data/one.parquet", "data/one.parquet"]
        estimator = pageboost.PageBoostRegressor(n_estimators=3, drop="y")
        found = estimator.fit(mixed, np.arange(1800)).booster_.save_raw()
    assert found == estimator.fit(mixed[2:] * 3, np.arange(1800)).booster_.save_raw()


def test_storage_options_reach_the_server_and_are_not_kept(server):
    os.rename("data/one.parquet", "private.parquet")
    url, expected = server.url + "/private.parquet", model("private.parquet")
    with pytest.raises(pageboost.FileError, match="private.parquet: Forbidden.*storage_options"):
        model(url)
    params = SMALL | {"storage_options": TOKEN}
    booster = pageboost.train(params, url, label="y", evals={"same": url})
    assert booster.save_raw() == expected.save_raw()
    assert "sesame" not in repr(booster.__getstate__())
    assert len(booster.predict(url, storage_options=TOKEN)) == 600
    assert pageboost.pack(url, "a.pgb", label="y", storage_options=TOKEN).rows == 600
    booster.save_model("private.json")
    assert pageboost.Booster(server.url + "/private.json", storage_options=TOKEN).rounds == 4


def test_storage_options_serve_every_url_of_a_run(server):
    os.rename("data/one.parquet", "private.parquet")
    model("private.parquet").save_model("private.json")
    table, initial = server.url + "/private.parquet", server.url + "/private.json"
    data = pageboost.Dataset("private.parquet", "y", like="private.json")
    expected = pageboost.train(SMALL, data, evals={"v": data}, xgb_model="private.json")
    for params, keywords in [
        ({}, {"xgb_model": initial, "storage_options": TOKEN}),
        ({"xgb_model": initial}, {"storage_options": TOKEN}),
        ({"storage_options": TOKEN}, {"xgb_model": initial}),
    ]:
        found = pageboost.train(SMALL | params, data, evals={"v": table}, **keywords)
        assert (found.save_raw(), found.history) == (expected.save_raw(), expected.history)
    scores = pageboost.cv(SMALL, table, label="y", xgb_model=initial, storage_options=TOKEN)
    assert scores == pageboost.cv(SMALL, "private.parquet", label="y", xgb_model="private.json")
    with pytest.raises(pageboost.UsageError, match="give it once") as caught:
        pageboost.train({"storage_options": {}}, data, storage_options=TOKEN)
    assert "sesame" not in str(caught.value)


def test_a_broken_download_leaves_the_old_page_file(server, folder):
    sales().to_csv("cut.csv", index=False)
    pageboost.pack("data/parts", "old.pgb", label="y")
    before = (folder / "old.pgb").read_bytes()
    with pytest.raises(pageboost.FileError, match="cannot read http://.*/cut.csv"):
        pageboost.pack(server.url + "/cut.csv", "old.pgb", label="y")
    assert (folder / "old.pgb").read_bytes() == before


def test_messages_name_the_url_without_its_secrets(server, folder):
    (folder / "bad.csv").write_text("a,y\n1,2\nx,3\n")
    url = server.url.replace("//", "//kim:secret@") + "/bad.csv?signature=secret"
    with pytest.raises(pageboost.DataError) as caught:
        model(url)
    assert str(caught.value).startswith(f"{server.url}/bad.csv, line 3")
    for data, error, words in [
        (io.StringIO("a,y\n1,2\nx,3\n"), pageboost.DataError, "^the open file, line 3"),
        ("memory://data/none.csv", pageboost.FileError, "memory://data/none.csv: it does not"),
        (server.url + "/none.csv", pageboost.FileError, "none.csv: File not found"),
        ("memory://data/*.tsv", pageboost.FileError, r"no file matches memory://data/\*.tsv"),
        ("nonsense://a.csv", pageboost.UsageError, "nonsense.*check its protocol"),
    ]:
        with pytest.raises(error, match=words):
            model(data)
    with pytest.raises(pageboost.FileError, match="folder in nowhere.*scratch"):
        model("memory://data/parts", scratch="nowhere")


def test_page_files_are_read_from_urls_and_written_locally(files, folder):
    local = pageboost.pack("data/one.parquet", (folder / "a b.pgb").as_uri(), label="y")
    assert local.path == str(folder / "a b.pgb")
    files.put_file(local.path, "/data/a.pgb")
    remote, booster = pageboost.Dataset("memory://data/a.pgb"), pageboost.train(SMALL, local)
    assert pageboost.train(SMALL, remote).save_raw() == booster.save_raw()
    np.testing.assert_array_equal(booster.predict("memory://data/a.pgb"), booster.predict(local))
    test = pageboost.pack("data/parts", "test.pgb", like="memory://data/a.pgb")
    np.testing.assert_array_equal(booster.predict(test), booster.predict("data/parts"))
    for place in ("memory://data/b.pgb", io.BytesIO()):
        with pytest.raises(pageboost.UsageError, match="must be on a local disk"):
            pageboost.pack("data/one.parquet", place, label="y")
    with pytest.raises(pageboost.UsageError, match="checkpoint cannot be a URL"):
        model("data/one.parquet", checkpoint="memory://data/run.pgc")


def test_models_are_saved_and_loaded_anywhere(files, folder):
    booster = model("data/one.parquet")
    for place in (
        "memory://data/m.json",
        (folder / "m.json").as_uri(),
        io.BytesIO(),
        io.StringIO(),
    ):
        booster.save_model(place)
        if not isinstance(place, str):
            place.seek(0)
        assert pageboost.Booster(place).save_raw() == booster.save_raw()
    rows = sales()
    first = pageboost.PageBoostClassifier(n_estimators=2).fit(rows[NAMES], rows.y > 0).booster_
    for start in (io.BytesIO(first.save_raw()), first):
        more = pageboost.PageBoostClassifier(n_estimators=2)
        assert more.fit(rows[NAMES], rows.y > 0, xgb_model=start).booster_.rounds == 4


def test_more_files_than_descriptors(files):
    for number in range(150):
        files.pipe_file(f"/data/many/{number}.csv", b"a,y\n%d,1\n" % number)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 100, limits[1]))
    try:
        assert pageboost.Dataset("memory://data/many", label="y").rows == 150
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_without_fsspec_open_files_work_and_urls_say_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    assert model(io.StringIO(sales().to_csv(index=False))).rounds == 4
    with pytest.raises(ImportError, match="a URL needs fsspec; pip install fsspec"):
        model("memory://a.csv")


def test_memory_does_not_grow_with_the_download(server):
    with open("long.csv", "w") as file:
        file.write("a,note,y\n")
        file.writelines(f"{row},{'x' * 4000},{row % 2}\n" for row in range(40_000))
    script = """
        import sys, pageboost
        url = sys.argv[1]
        for data in (url + "/data/parts/2.csv", url + "/long.csv", open("long.csv")):
            drop = None if "parts" in str(data) else "note"
            pageboost.Dataset(data, label="y", drop=drop, host_memory="32M", device="cpu")
            print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    first, *later = map(int, run_python(script, server.url).split())
    assert max(later) - first < 48 << 10  # kilobytes; the file has 160 MB


def test_a_killed_process_leaves_no_data_on_scratch(folder):
    script = """
        import io, os, signal, pageboost

        class Dying(io.BytesIO):
            def read(self, size):
                return super().read(size) or os.kill(os.getpid(), signal.SIGKILL)

        pageboost.Dataset(Dying(b"1,2\\n" * 100_000), label=0)
    """
    with start_python(script) as process:
        assert process.wait() == -signal.SIGKILL
    # A link to /proc/self/fd is left, which here would lead to one of this process's own files.
    assert [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()] == []
