"""Inputs, and what the binary makes of them."""

import gzip
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

PROJECT = Path(__file__).parents[2]
BINARY = os.environ.get("INTAKED", PROJECT / "target/debug/intaked")

COLUMNS = [
    {"name": "id", "type": "integer", "required": True},
    {"name": "note"},
    {"name": "price", "type": "decimal", "maxDecimals": 2},
    {"name": "day", "type": "date"},
]
ORDERS = {"format": "csv", "delimiter": ",", "columns": COLUMNS, "onInvalidRow": "reject", "maxInvalid": "20%"}


class Outcome(NamedTuple):
    rows: list
    rejected: list
    report: dict


def of_binary(profile, file):
    def validate(*arguments):
        command = [BINARY, "validate", "--profile", profile, file, "--report", "json", *arguments]
        return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)

    with tempfile.TemporaryDirectory() as folder:
        good, bad = Path(folder, "good.parquet"), Path(folder, "bad.jsonl")
        # Without `--rejected`, only a file that is accepted gives an output.
        validate("--output", good)
        validate("--rejected", bad)
        rows = pq.read_table(good).to_pylist() if good.exists() else []
        return Outcome(rows, read_lines(bad) if bad.exists() else [], validate())


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_profile(folder, profile, name="profile.json"):
    (folder / name).write_text(json.dumps(profile))
    return folder / name


def orders(ids, bad_every=10):
    """Most line ends are within quotes, and what follows them looks like a record."""

    def row(n):
        price = "free" if n % bad_every == 0 else f"{n}.5"
        return f'{n},"Zoë said ""hi""\n{n},x,1,2027-01-01\n{n},y,2,2027-01-02",{price},2027-01-{n % 28 + 1:02}\n'

    return "id,note,price,day\n" + "".join(map(row, ids))


def write_scenarios(folder):
    """Returns each profile with its files. Each uses another range of ids."""
    (folder / "shops.csv").write_text("shop\nweb\nstore\n")
    pipeline = {
        "delimiter": ",",
        "header": "id,shop",
        "fields_config": [
            {"name": "id", "required": True, "actions": [{"rule": "toUpperCase"}]},
            {"name": "label", "actions": [{"rule": "concatFields", "fields": ["id", "shop"], "delimiter": "@"}]},
        ],
    }
    ebcdic = {
        "format": "fixed-width",
        "encoding": "IBM037",
        "framing": "fixed",
        "recordLength": 10,
        "onInvalidRow": "reject",
        "columns": [
            {"name": "id", "start": 1, "length": 5, "type": "integer"},
            {"name": "shop", "start": 6, "length": 5, "lookup": {"file": "shops.csv", "column": "shop"}},
        ],
    }
    shops = ["web", "store", "web", "store", "mail"]
    scenarios = {
        "orders": (
            ORDERS,
            {
                "quoted.csv": orders(range(1, 600)).encode(),
                "packed.csv.gz": gzip.compress(orders(range(1000, 1200)).encode()),
                "too-many.csv": orders(range(2000, 2500), bad_every=2).encode(),
                "cut-off.csv": orders(range(3000, 3500)).encode() + b'3500,"no end',
                "empty.csv": b"",
            },
        ),
        "pipeline": (
            pipeline,
            {"sales.csv": ("id,shop\n" + "".join(f"{f'a{n}' * (n % 9 > 0)}, web\n" for n in range(3000))).encode()},
        ),
        "ebcdic": (ebcdic, {"shops.dat": "".join(f"{n:05}{shops[n % 5]:5}" for n in range(3000)).encode("cp037")}),
    }
    written = {}
    for name, (profile, files) in scenarios.items():
        (folder / name).mkdir()
        for file, data in files.items():
            (folder / name / file).write_bytes(data)
        written[name] = write_profile(folder, profile, f"{name}.json"), sorted((folder / name).iterdir())
    return written


def assert_as_binary(profile, files, rows, rejected, reports):
    """Workers finish in any order."""
    expected = {str(file): of_binary(profile, file) for file in files}
    all_rows = [row for outcome in expected.values() for row in outcome.rows]
    all_rejected = [{"file": file, **row} for file, outcome in expected.items() for row in outcome.rejected]
    assert all_rows and all_rejected
    assert sorted(rows, key=lambda row: row["id"]) == sorted(all_rows, key=lambda row: row["id"])
    assert sorted(rejected, key=lambda row: (row["file"], row["line"])) == all_rejected
    assert sorted(reports, key=lambda report: report["file"]["name"]) == [each.report for each in expected.values()]
