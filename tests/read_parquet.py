"""Prints what pyarrow, Polars and DuckDB each read from a Parquet file, as one JSON object."""

import datetime
import json
import sys

import duckdb
import polars
import pyarrow.parquet


def spell(value):
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC)
    return value.isoformat() if hasattr(value, "isoformat") else format(value, "f")


path = sys.argv[1]
file = pyarrow.parquet.ParquetFile(path)
read = {
    "types": {field.name: str(field.type) for field in file.schema_arrow},
    "groups": file.num_row_groups,
    "pyarrow": file.read().to_pylist(),
    "polars": polars.read_parquet(path).to_dicts(),
    "duckdb": pyarrow.table(duckdb.read_parquet(path)).to_pylist(),
}
json.dump(read, sys.stdout, default=spell)
