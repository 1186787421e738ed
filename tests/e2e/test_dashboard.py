"""Every view in a browser, live and from a report file, on a log that real tuning made."""

import csv
import json
import shlex
import shutil
import sqlite3
import urllib.error
import urllib.request
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import onnx
import pytest
from browser import Browser
from conftest import Hone
from farm import Farm, wait_for
from logs import editing
from selenium.webdriver.common.keys import Keys

pytestmark = pytest.mark.xdist_group("dashboard")

MODEL = "=1+<b>1 'x'.onnx"
LAYER = '=HYPERLINK("a"),</script><img src=x onerror="document.title=1">é'
MESSAGE = "@<script>throw 1</script>"


def microseconds(text):
    number, unit = text.split()[:2]
    return float(number.replace(",", "")) * {"µs": 1, "ms": 1000}[unit]


def shown_as(value):
    return pytest.approx(value, rel=0.0051, abs=0.0051)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    hone = Hone(tmp_path_factory.mktemp("dashboard"))
    model = onnx.load(hone.example)
    next(node for node in model.graph.node if "Conv" in node.op_type).name = LAYER
    hone.save(model, MODEL)
    # A job for each, because one job would give nearly all trials to the slower CPU.
    flags = ("--trials", 90, "--db", "farm.db")
    cpus = [hone.json("tune", MODEL, "--cpu", cpu, *flags)["models"][0]["cpu"] for cpu in ("native", "generic")]
    if cpus[0] == cpus[1]:
        pytest.skip("this CPU runs only one target")
    farm = Farm(hone)
    busiest = "SELECT task_id, key FROM trials JOIN tasks ON tasks.id = task_id WHERE target = ? GROUP BY key"
    task, key = farm.query(busiest + " ORDER BY count(predicted) DESC", cpus[0])[0]
    with editing(hone.folder / "farm.db") as log:  # What tuning does not give at will: a failure, and many pages.
        copy = """INSERT INTO trials
            SELECT NULL, random(), task_id, machine_id, target, threads, schedule, 'search', 'crash', ?, '[]',
              NULL, NULL, NULL, generator, llvm, created
            FROM trials WHERE task_id = ? AND target = ? LIMIT 1"""
        log.executemany(copy, [(MESSAGE, task, cpus[0])] * 60)
    hone("report", "--db", "farm.db", "--output", "report.html")
    farm.serve()
    yield SimpleNamespace(hone=hone, farm=farm, native=cpus[0], other=cpus[1], task=task, key=key)
    farm.close()


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not Browser.available:
        pytest.skip("Chromium and its driver are not installed")
    browser = Browser(tmp_path_factory.mktemp("downloads"))
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(chromium):
    chromium.resize(1280, 900)
    yield chromium
    chromium.driver.get("about:blank")
    chromium.hosts()
    assert chromium.console() == []


@pytest.fixture(params=["live", "file"])
def page(request, tuned, browser):
    live = request.param == "live"
    browser.open(tuned.farm.http if live else (tuned.hone.folder / "report.html").as_uri())
    yield browser
    assert browser.script("return document.querySelectorAll('main img, main b, main script').length") == 0
    assert browser.hosts() == ({urlsplit(tuned.farm.http).netloc} if live else set())


def layers_of(tuned, cpu):
    return tuned.farm.query(
        "SELECT name, key, default_us, best_us, schedule FROM layers JOIN best USING (task_id, target) "
        "JOIN tasks ON tasks.id = task_id WHERE target = ? ORDER BY position",
        cpu,
    )


def open_model(page, cpu):
    page.find(f"a[href*='cpu={cpu}&']").click()
    page.settle()


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_overview_has_the_times_of_the_built_model(page, tuned):
    (row,) = page.rows("Models")
    assert row["Model"].startswith(MODEL)
    times = tuned.farm.query("SELECT target, default_us, tuned_us FROM model_times")
    spreads = dict(tuned.farm.query("SELECT target, spread FROM model_spreads"))
    assert len(times) == 2
    for cpu, default_us, tuned_us in times:
        gain = default_us / tuned_us
        shown = f"{gain:.2f}× ±" if abs(gain - 1) > gain * spreads[cpu] else "none"
        assert microseconds(row[cpu]) == shown_as(tuned_us)
        assert f"default: {shown}" in row[cpu] and "100% of" in row[cpu] and "whole model" in row[cpu]
        assert (f"stand-in: {tuned.native}" in row[cpu]) == (cpu == tuned.other)
    rows = read_csv(page.download("CSV", "overview.csv"))
    assert {(row["model"], row["cpu"], float(row["latency_us"])) for row in rows} == {
        ("'" + MODEL, cpu, us) for cpu, _, us in times
    }


def test_a_model_shows_its_layers_and_gives_what_builds_it(page, tuned):
    open_model(page, tuned.native)
    layers = layers_of(tuned, tuned.native)
    assert page.text("h1") == MODEL
    assert page.chart("Time for each layer") == {
        "Default": [row[2] for row in layers],
        "Best": [row[3] for row in layers],
    }
    best = {key: us for _, key, _, us, _ in layers}
    rows = page.rows("Tasks")
    assert {row["Task"].split()[0]: microseconds(row["Best"]) for row in rows} == shown_as(best)

    ((searched,),) = tuned.farm.query(
        "SELECT count(*) FROM trials WHERE target = ? AND purpose = 'search'", tuned.native
    )
    assert sum(int(row["Trials"]) for row in rows) == searched
    curve = page.chart("Tuning curve")["Sum of tasks"]
    assert (curve[0]["y"], curve[-1]["y"]) == pytest.approx(
        (sum(row[2] for row in layers), sum(row[3] for row in layers))
    )
    assert curve[-1]["x"] == searched
    roofline = page.chart("Roofline")
    ((peak,),) = tuned.farm.query("SELECT macs_per_second FROM peaks WHERE target = ?", tuned.native)
    roof = roofline.pop("Roof")[-1]["y"]
    assert roof == pytest.approx(max(peak / 1e9, *(point["y"] for points in roofline.values() for point in points)))
    assert sum(map(len, roofline.values())) == len(best)

    assert read_csv(page.download("CSV", "layers.csv"))[0]["layer"] == "'" + LAYER
    command = shlex.split(page.text(".command"))
    shutil.copy(page.download("Download the lock file", command[command.index("--lock") + 1]), tuned.hone.folder)
    built = tuned.hone.json(*command[1:], "--strict")["tasks"]
    assert {task["key"]: task["schedule"] for task in built} == {row[1]: row[4] for row in layers}


def test_the_task_table_sorts_and_filters_by_keyboard(page, tuned):
    open_model(page, tuned.other)
    for descending in (True, False):
        page.control("Best").send_keys(Keys.ENTER)
        times = [microseconds(row["Best"]) for row in page.rows("Tasks")]
        assert times == sorted(times, reverse=descending)
    page.find("input[type=search]").send_keys("DEPTHWISE s2x2")
    wanted = {key for _, key, *_ in layers_of(tuned, tuned.other) if key.startswith("depthwise") and "s2x2" in key}
    assert {row["Task"].split()[0] for row in page.rows("Tasks")} == wanted != set()


def test_a_task_shows_every_trial_and_its_code(page, tuned):
    open_model(page, tuned.native)
    page.click(tuned.key)
    page.open(page.driver.current_url)
    trials = tuned.farm.query(
        "SELECT purpose, relative, predicted FROM trials WHERE task_id = ? AND target = ? ORDER BY id",
        tuned.task,
        tuned.native,
    )
    _, _, _, best_us, schedule = next(row for row in layers_of(tuned, tuned.native) if row[1] == tuned.key)
    assert microseconds(page.figure("Best time")) == shown_as(best_us)
    plotted = page.chart("Every trial")
    wanted = [
        (i + 1, min(relative, 2)) for i, (purpose, relative, _) in enumerate(trials) if purpose == "search" and relative
    ]
    assert [(point["x"], point["y"]) for point in plotted["Candidate"]] == wanted
    assert len(plotted["Failed"]) == 60
    predicted = [point["x"] for point in page.chart("Predicted against")["Candidate"]]
    assert predicted == [min(row[2], 2) for row in trials if row[2]] != []

    knobs = dict(setting.split("=") for setting in schedule.split(","))
    tile = f"grid of {knobs['grid_rows']} by" if "grid_rows" in knobs else f"of {knobs['vector_bits']} bits"
    assert tile in page.text("section[aria-label='The best schedule'] li")
    page.click("Generated assembly")
    wait_for(lambda: "kernel:" in page.text("details pre"))
    (failure,) = page.rows("Failures")
    assert (failure["Kind"], failure["Trials"]) == ("crash", "60") and MESSAGE in failure["Latest messages"]

    assert page.rows("Trials")[0]["Trial"] == str(len(trials))
    page.click("Next")
    wait_for(lambda: page.rows("Trials")[0]["Trial"] == str(len(trials) - 50))
    rows = read_csv(page.download("CSV", "trials.csv"))
    assert len(rows) == len(trials) and rows[0]["message"] == "'" + MESSAGE


def test_two_cpus_are_compared_layer_by_layer(page, tuned):
    open_model(page, tuned.native)
    page.click("Compare", "main")
    pairs = list(zip(layers_of(tuned, tuned.native), layers_of(tuned, tuned.other), strict=True))
    for row, (first, second) in zip(page.rows("Layers"), pairs, strict=True):
        assert float(row["Ratio"].rstrip("×")) == shown_as(second[3] / first[3])
        assert (row["Knobs that differ"] == "The same") == (first[4] == second[4])
    bars = [a or b for a, b in zip(*page.chart("Time on").values(), strict=True)]
    assert bars == pytest.approx([second[3] / first[3] for first, second in pairs])


def test_each_view_fits_a_phone_in_both_themes(page, tuned):
    page.resize(375, 700)
    light = page.script("return getComputedStyle(document.body).backgroundColor")
    page.click("Dark")
    assert page.script("return getComputedStyle(document.body).backgroundColor") != light
    for go in (
        lambda: open_model(page, tuned.native),
        lambda: page.click(tuned.key),
        *(lambda name=name: page.click(name, "nav") for name in ("Compare", "Farm", "Models")),
    ):
        go()
        assert page.script("return document.documentElement.scrollWidth") <= 375, page.text("h1")
        assert "cannot be shown" not in page.text("h1")


def test_sums_and_stale_records_are_told_apart(tuned, browser, hone):
    with closing(sqlite3.connect(tuned.hone.folder / "farm.db")) as log:
        log.execute("VACUUM INTO ?", [str(hone.folder / "hone.db")])
    with editing(hone.folder / "hone.db") as log:
        log.execute("DELETE FROM best WHERE task_id = ? AND target = ?", [tuned.task, tuned.native])
        log.execute("UPDATE best SET generator = 1 WHERE task_id = ?", [tuned.task])
    hone("report", "--output", "report.html")
    browser.open((hone.folder / "report.html").as_uri())
    (row,) = browser.rows("Models")
    rest = sum(us for _, key, _, us, _ in layers_of(tuned, tuned.native) if key != tuned.key)
    assert microseconds(row[tuned.native].removeprefix("over ")) == shown_as(rest)
    assert "sum of tasks" in row[tuned.native] and "stale" not in row[tuned.native] and "1 stale" in row[tuned.other]
    open_model(browser, tuned.native)
    assert "hone tune" in browser.text(".command") and "with earlier schedules" in browser.text()


def test_a_job_advances_without_a_reload(farm, hone, browser):
    browser.open(farm.serve().http)
    assert "hone tune" in browser.text()
    browser.click("Farm")
    assert "hone worker" in browser.text()
    farm.submit(hone.example, "--cpu", "native", "--trials", 100000)
    wait_for(lambda: "start `hone worker" in browser.text())
    farm.worker("<i>w")
    wait_for(lambda: "running" in browser.text())
    before = int(browser.rows("Jobs")[0]["Trials"])
    wait_for(lambda: int(browser.rows("Jobs")[0]["Trials"].replace(",", "")) > before)
    (worker,) = browser.rows("Workers")
    assert worker["Worker"].startswith("<i>w") and worker["CPU"] == farm.workers()["<i>w"]["measured_on"]
    farm.json("jobs", "cancel", 1)
    wait_for(lambda: browser.rows("Jobs")[0]["State"] == "cancelled")
    assert browser.rows("Jobs")[0]["Trials"] == f"{farm.job(1)['trials']:,}"
    browser.driver.get("about:blank")


def test_a_token_is_asked_for(farm, hone, browser):
    hone.save(b"clients-own-secret\n", "client")
    hone.save(b"workers-own-secret\n", "worker")
    browser.open(farm.serve("--token-file", "client", "--worker-token-file", "worker").http)
    for token, answer in (
        ("wrong", "not the clients"),
        ("workers-own-secret", "not the clients"),
        ("clients-own-secret", "No model"),
    ):
        field = browser.find("[type=password]")
        field.send_keys(token, Keys.ENTER)
        wait_for(
            lambda answer=answer: (
                answer in browser.text() and browser.script("return !document.querySelector('[type=password]')?.value")
            )
        )
    assert all("status of 40" in message for message in browser.console())
    browser.driver.get("about:blank")


def get(url, **options):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            urllib.request.Request(url, **options)
        ) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


@pytest.mark.parametrize(
    ("path", "status", "complaint"),
    [
        ("nothing", 404, "no route"),
        ("model?cpu=x", 400, "'id' is missing"),
        ("model?id=99&cpu=x", 404, "no model 99"),
        ("model?id=1&cpu=%FF", 404, "not been tuned"),
        ("overview?limit=0", 400, "from 1 to"),
        ("trials?id=1e9&cpu=x", 400, "whole number"),
        ("assembly?id=1&cpu=x", 400, "'x'"),
    ],
)
def test_a_bad_request_is_told_why(tuned, path, status, complaint):
    code, body = get(f"{tuned.farm.http}/api/{path}")
    assert code == status and complaint in json.loads(body)["error"]


def test_the_api_only_reads_and_only_for_its_own_name(tuned):
    url = f"{tuned.farm.http}/api/overview"
    assert get(url, method="DELETE")[0] in (400, 404)
    assert get(url, headers={"Host": "rebound.example"})[0] == 403
    assert get(url, headers={"Host": "localhost"})[0] == get(url, headers={"Host": "[::1]:80"})[0] == 200
    assert json.loads(get(url + "?offset=1")[1]) == {"total": 1, "offset": 1, "limit": 50, "models": []}


def test_the_page_is_sent_as_it_is(tuned):
    assert get(tuned.farm.http, headers={"Accept-Encoding": "br, gzip"})[1].startswith(b"<!doctype html>")


def test_a_report_needs_a_log_and_spares_it(tuned, hone):
    assert "hone tune" in hone.refusal("report", "--output", "report.html")
    assert not (hone.folder / "report.html").exists()
    assert "left untouched" in tuned.hone.refusal("report", "--db", "farm.db", "--output", "farm.db")


def test_a_detached_job_leaves_whole_times_for_each_kind_of_worker(hone, farm, browser, tuned):
    farm.serve().worker("first")
    farm.worker("second", "--cpu", tuned.other)
    job = farm.submit(hone.example, "--trials", 4, "--cpu", f"{tuned.native},{tuned.other}")
    wait_for(lambda: farm.job(job)["state"] == "done")
    times = dict(farm.query("SELECT target, tuned_us FROM model_times"))
    assert set(times) == {tuned.native, tuned.other}
    browser.open(farm.http)
    (row,) = browser.rows("Models")
    for cpu, us in times.items():
        assert microseconds(row[cpu]) == shown_as(us) and "whole model" in row[cpu] and "runs a second" in row[cpu]

    open_model(browser, tuned.other)
    assert microseconds(browser.figure("One inference")) == shown_as(times[tuned.other])
    layers = browser.rows("Built layers")
    assert sum(microseconds(layer["Time"]) for layer in layers) == pytest.approx(times[tuned.other], rel=0.01)
    assert {"Not a task", "gemm"} <= {layer["Algorithm"] for layer in layers}


def test_a_sum_of_tasks_is_never_called_an_inference_and_changes_are_shown(hone, browser):
    def report():
        hone("report", "--output", "report.html")
        browser.driver.get("about:blank")
        browser.open((hone.folder / "report.html").as_uri())
        return browser.rows("Models")[0][cpu]

    cpu = hone.json("tune", hone.example, "--trials", 0, "--no-model-timing")["tasks"][0]["cpu"]
    assert "Not timed as a whole" in report() and "inference" not in browser.text("main")
    open_model(browser, cpu)
    assert browser.figure("Sum of tasks") and "inference" not in browser.text("main")

    hone("tune", hone.example, "--trials", 0)
    with editing(hone.folder / "hone.db") as log:
        log.execute("UPDATE model_times SET schedules = 'earlier', tuned_us = 1e6")
    hone("tune", hone.example, "--trials", 0)
    assert "% less time than on" in report()


MACHINE = "=<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def loaded(tuned):
    """The answer of a farm with two kinds of worker."""
    hone, farm = tuned.hone, tuned.farm
    table = f"name,cpu,cores,price\n{MACHINE},{tuned.native},1,0.1\nlarge,{tuned.other},48,5\n"
    (hone.folder / "prices.csv").write_text(table)
    workers = [farm.worker(f"for-{cpu}", "--cpu", cpu) for cpu in (tuned.native, tuned.other)]
    wait_for(lambda: len(farm.workers()) == 2)
    answer = farm.json("capacity", MODEL, "--latency", "10s", "--max-batch", 1, "--prices", "prices.csv")
    for worker in workers:
        worker.terminate()
        worker.wait()
    hone("report", "--db", "farm.db", "--output", "report.html")
    return answer


def test_capacity_has_both_cpus_in_its_table_and_its_charts(loaded, page, tuned):
    assert {row["cpu"] for row in loaded["rows"]} == {tuned.native, tuned.other}
    page.click("Capacity")
    for shown, row in zip(page.rows("Machines"), loaded["rows"], strict=True):
        assert shown["Machine"].startswith(row["name"]) and ("extrapolated" in shown["Machine"]) == (row["cores"] > 1)
        assert float(shown["A second"].replace(",", "")) == shown_as(row["inferences_per_second"])
    drawn = page.chart("Throughput against latency")
    for cpu in loaded["cpus"]:
        points = [(point["x"], point["y"]) for point in drawn[f"{cpu['cpu']}, 1 core"]]
        assert points == [(load["p99_ms"], load["inferences_per_second"]) for load in cpu["loads"]] != []
    assert [point["x"] for point in drawn["Bound"]] == [10000, 10000]
    bars = page.chart("Cost")
    costs = [measured or extrapolated for measured, extrapolated in zip(*bars.values(), strict=True)]
    assert costs == [row["cost_per_million"] for row in loaded["rows"]] == sorted(costs)
    assert {row["name"] for row in read_csv(page.download("CSV", "capacity.csv"))} == {"'" + MACHINE, "large"}
