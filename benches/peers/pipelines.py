"""Times the Python package against Polars' own reader, and against a Beam DoFn that checks a row at a time.

The arguments are the kept folder of the workload "CSV to Parquet", and the megabytes for Polars and for Beam.
"""

import csv
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import apache_beam as beam
import intaked
import intaked.beam
import polars as pl
from apache_beam.options.pipeline_options import PipelineOptions
from frames import Profile, columns, pattern, polars_tests, types

RUNNER = ["--runner=FnApiRunner", "--direct_running_mode=multi_processing", "--direct_num_workers=2"]
PARSERS: dict[str, Callable[[str], Any]] = {
    "integer": int,
    "decimal": Decimal,
    "date": date.fromisoformat,
    "boolean": {"true": True, "false": False}.__getitem__,
}


def check_row(line: str, rules: list[Any]) -> Iterator[dict[str, Any]]:
    row: dict[str, Any] = {}
    try:
        for text, (column, parse, regex) in zip(next(csv.reader([line])), rules, strict=True):
            value = row[column["name"]] = parse(text) if text else None
            if value is None:
                if column.get("required"):
                    return
            elif (
                (regex and not regex.fullmatch(text))
                or ("enum" in column and text not in column["enum"])
                or ("minimum" in column and value < column["minimum"])
                or ("maximum" in column and value > column["maximum"])
                or ("maxLength" in column and len(text) > column["maxLength"])
            ):
                return
    except (ValueError, KeyError, ArithmeticError):
        return
    yield row


def on_beam(file: Path, counts: Callable[[Any], Any]) -> int:
    with beam.Pipeline(options=PipelineOptions(RUNNER)) as pipeline:
        total = counts(pipeline) | beam.CombineGlobally(sum)
        _ = total | beam.Map(lambda rows: file.with_name("rows").write_text(str(rows)))
    return int(file.with_name("rows").read_text())


def contestants(path: Path, file: Path) -> dict[str, Callable[[], int]]:
    profile: Profile = json.loads(path.read_text())
    schema = {column["name"]: types(column, profile)[0] for column in columns(profile)}
    rules = [
        (column, PARSERS.get(column.get("type", ""), str), (source := pattern(column)) and re.compile(source))
        for column in columns(profile)
    ]

    def ours(pipeline: Any) -> Any:
        cleansed = pipeline | beam.Create([str(file)]) | intaked.beam.Cleanse(path)
        return cleansed.good | beam.Map(lambda batch: batch.num_rows)

    def by_row(pipeline: Any) -> Any:
        lines = pipeline | beam.io.ReadFromText(str(file), skip_header_lines=1)
        return lines | beam.FlatMap(check_row, rules) | beam.Map(lambda row: 1)

    return {
        "intaked.read": lambda: len(pl.DataFrame(intaked.read(file, path))),
        "read_csv": lambda: len(pl.read_csv(file, schema=schema, ignore_errors=True).filter(polars_tests(profile))),
        "Cleanse": lambda: on_beam(file, ours),
        "DoFn": lambda: on_beam(file, by_row),
    }


def main(folder: str, *megabytes: str) -> None:
    header, body = Path(folder, "tenth.csv").read_bytes().split(b"\n", 1)
    planted = Path(folder, "planted.csv").read_bytes().split(b"\n", 1)[1]
    with tempfile.TemporaryDirectory() as scratch:
        file, path = Path(scratch, "orders.csv"), Path(scratch, "profile.json")
        path.write_text(json.dumps(json.loads(Path(folder, "profile.json").read_text()) | {"onInvalidRow": "reject"}))
        everyone = contestants(path, file)
        for size, names, runs in zip(
            megabytes, [["intaked.read", "read_csv"], ["Cleanse", "DoFn"]], [5, 1], strict=False
        ):
            file.write_bytes(header + b"\n" + planted + body * -(-int(size) * 10**6 // len(body)))
            seconds: dict[str, list[float]] = {name: [] for name in names}
            good_rows = set()
            for name in names * runs:
                start = time.perf_counter()
                good_rows.add(everyone[name]())
                seconds[name].append(time.perf_counter() - start)
            assert len(good_rows) == 1, good_rows
            for name in names:
                print(f"{name}: {file.stat().st_size / 1e6 / statistics.median(seconds[name]):.0f} MB/s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
