"""`hone capacity`: the search on this machine and on a farm, the table of prices, and faults."""

import json
import os
import shlex
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from farm import Rpc, wait_for
from models import Onnx, values

CORES = min(len(os.sched_getaffinity(0)), 2)
KEYS = {"name", "cpu", "instances", "threads", "batch", "inferences_per_second", "p99_ms", "cost_per_million"}


def prices(hone, text):
    (hone.folder / "prices.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return ("--prices", "prices.csv")


def query(path, sql):
    with closing(sqlite3.connect(path)) as log:
        return log.execute(sql).fetchall()


def dense_model(hone, shape):
    """Its weights take far longer to fetch than to multiply by one row, so a batch pays."""
    model = Onnx()
    x = model.input(values(np.float32, *(size if isinstance(size, int) else 1 for size in shape)))
    model.op("MatMul", x, values(np.float32, shape[-1], 1024))
    proto = model.proto()
    for axis, size in zip(proto.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        if isinstance(size, str):
            axis.dim_param = size
    return hone.save(proto)


def test_the_rows_follow_from_the_times_and_the_prices(hone):
    table = "name,cpu,cores,price\ndear,native,1,9\n=large,native,64,3.6\nelsewhere,graviton3,4,1\n"
    flags = ("--latency", "5s", "--cores", CORES, "--max-batch", 1, *prices(hone, table))
    done = hone("capacity", hone.example, *flags, "--json")
    answer = json.loads(done.stdout)
    large, dear = answer["rows"]
    assert set(large) >= KEYS and large["name"] == "=large" and large["extrapolated"] and not dear["extrapolated"]
    assert large["instances"] * large["threads"] <= 64 and (dear["instances"], dear["threads"]) == (1, 1)
    assert large["cost_per_million"] == pytest.approx(1000 / large["inferences_per_second"])
    assert answer["unmeasured"] == ["elsewhere"] and "no time for the CPU of elsewhere" in done.stderr

    logged = "SELECT threads, inferences_per_second / instances, p99_us / 1000 FROM load_times"
    per_instance = large["inferences_per_second"] / large["instances"]
    assert pytest.approx((large["threads"], per_instance, large["p99_ms"])) in query(hone.folder / "hone.db", logged)
    built = hone.json(*shlex.split(large["build_command"])[1:])
    assert built["cpus"] == [large["cpu"]]

    for _ in range(2):
        hone("log", "merge", "hone.db", "--db", "merged.db")
    for table in ("questions", "prices", "load_times"):
        rows = [query(hone.folder / log, f"SELECT * FROM {table}") for log in ("hone.db", "merged.db")]
        assert rows[0] == rows[1] != []


def test_a_batch_is_searched_at_the_sizes_of_the_samples(hone, package):
    model = dense_model(hone, ["rows", "length", 1024])
    result = package.capacity(model, inputs=np.ones((1, 2, 1024), np.float32), dims={"rows": [1, 16]}, cores=1)
    (row,) = result.rows
    assert (row.batch, row.price, row.cost_per_million, result.latency_ms) == (16, None, None, None)
    assert "--dim rows=1,16 --open all" in row.build_command
    assert query(hone.folder / "hone.db", "SELECT inputs FROM models")[0][0].endswith("length=2")


def test_a_fixed_batch_counts_and_the_table_names_the_command(hone):
    printed = hone("capacity", dense_model(hone, [4, 64]), "--cores", 1, "--cpu", "generic", "--db", "my log").stdout
    assert printed.splitlines()[1].split()[1:6] == [printed.splitlines()[1].split()[0], "1", "1", "1", "4"]
    assert "[1] hone build model --cpu generic" in printed and printed.endswith(" --db 'my log'\n")


def test_what_cannot_be_answered_says_why(hone):
    message = hone.refusal("capacity", hone.example, "--latency", "1ns", "--cores", 1)
    assert "no machine meets a latency" in message and "The least 99th percentile is" in message
    assert "with its unit" in hone("capacity", hone.example, "--latency", "20", status=2).stderr
    model = Onnx()
    model.op("com.example.Mystery", model.input(values(np.float32, 1, 4)))
    assert "Mystery" in hone.refusal("capacity", hone.save(model))


SAVED_TABLES = {
    "semicolons": "\ufeffPrices for May;;;\r\n\r\nPrice;Name;Cores;CPU\r\n"
    "1.234,50 €;a,b;8;Haswell\r\n0,25 €;c;2,0;genoa\r\n;;;\r\n",
    "quotes": 'name,cpu,cores,price,note\n"a,b",haswell,8,"$1,234.50","two\nlines"\n c , znver4 ,2,$.25',
    "tabs": "name\tcpu\tcores\tprice\ra,b\thaswell\t8\t1234,5\rc\tgenoa\t2\t2,5E-01\r",
}


@pytest.mark.parametrize("form", SAVED_TABLES)
def test_prices_are_read_as_a_spreadsheet_saves_them(hone, farm, form):
    job = farm.serve().json("capacity", hone.example, *prices(hone, SAVED_TABLES[form]), "--detach")["job"]
    assert Rpc(farm.address)("Cancel", {"id": job})["options"]["capacity"]["prices"] == [
        {"name": "a,b", "cpu": "haswell", "cores": 8, "per_hour": 1234.5},
        {"name": "c", "cpu": "znver4", "cores": 2, "per_hour": 0.25},
    ]


HEADINGS = "name,cpu,cores,price\n"


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (HEADINGS + 'a,haswell,2,"1,234"', "row 2: the mark in '1,234' may be for decimals or for thousands"),
        (HEADINGS + "a,haswell,2,0,34", "row 2: '34' is under no heading"),
        (HEADINGS + 'a,haswell,2,0.34\nb,haswell,2,"0,34"', "row 3: '0,34' has another decimal mark"),
        (HEADINGS + "a,haswell,2,$1\nb,haswell,2,1 €", "row 3: '1 €' is in another currency"),
        (HEADINGS + "a,haswell,2,30/month", "row 2: the price is '30/month'"),
        (HEADINGS + "a,haswell,2,-1", "row 2: the price is '-1'"),
        (HEADINGS + "a,haswell,2.5,1", "row 2: the cores are '2.5'"),
        (HEADINGS + "\na,haswel,2,1", "row 3: "),
        (HEADINGS + '"a,haswell,2,1', "row 2: a quotation mark"),
        (HEADINGS, "it has 0 machines"),
        (HEADINGS + "a,haswell,2,1\n" * 1001, "needs from 1 to 1000"),
        ("name,cpu,vcpus,price\na,haswell,2,1", "no column 'cores'"),
        ((HEADINGS + "a,haswell,2,1").encode("utf-16"), "CSV UTF-8"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_a_table_that_could_be_misread_is_refused(hone, table, words):
    assert words in hone.refusal("capacity", hone.example, *prices(hone, table))


def test_a_killed_worker_and_a_killed_server_lose_nothing(hone, farm):
    farm.serve()
    first = farm.worker("first", "--cpu", "generic", "--threads", CORES)
    job = farm.json("capacity", hone.example, "--max-batch", 4, "--cpu", "generic", "--detach")["job"]
    wait_for(lambda: farm.query("SELECT 1 FROM load_times") and farm.workers()["first"]["leases"])
    first.kill()
    wait_for(lambda: "first" not in farm.workers())
    before = farm.query("SELECT * FROM load_times")
    farm.server.kill()
    farm.server.wait()

    farm.serve().worker("second", "--cpu", "generic", "--threads", CORES)
    answer = farm.json("jobs", "watch", job)
    logged = farm.query("SELECT * FROM load_times ORDER BY position")
    assert len(logged) > len(before) > 0 and logged[: len(before)] == before
    assert answer["cpus"][0]["measurements"] == len(logged) and len(answer["rows"]) == 1
    assert farm.query("SELECT DISTINCT failure FROM load_times") == [("",)]

    farm.server.kill()
    farm.server.wait()
    assert farm.serve().json("jobs", "watch", job) == answer
