"""The engine on Spark."""

import json
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.fs
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from intaked._check import ProfileLike, load
from intaked._pieces import PIECE_BYTES, Cleanser, Piece, Plan, absolute

__all__ = ["Cleansed", "cleanse"]

_FINDING = pa.struct(
    [
        *((name, pa.string()) for name in ("instancePath", "schemaPath", "keyword", "message", "cell")),
        ("line", pa.int64()),
    ]
)
_REJECTED = pa.schema({"file": pa.string(), "line": pa.int64(), "raw": pa.string(), "findings": pa.list_(_FINDING)})
_REJECTED_PER_BATCH = 10_000
_PICKLED = pa.schema({"pickled": pa.binary()})
_MAX_TASKS = 10_000


class Cleansed(NamedTuple):
    #: The good rows of the accepted files.
    good: DataFrame
    #: Each bad row, with its `file`, `line`, `raw` text and `findings`.
    rejected: DataFrame
    #: For each `file`, whether it is `accepted`, and its `report` as JSON.
    reports: DataFrame


def cleanse(
    spark: SparkSession,
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    profile: ProfileLike,
    *,
    piece_bytes: int = PIECE_BYTES,
) -> Cleansed:
    """Checks the files at once. Their rows are read when `good` or `rejected` is used."""
    cleanser = Cleanser(load(profile), _open, piece_bytes)
    files = [absolute(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]

    def plan(path: str) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch([[pickle.dumps(cleanser.plan(path))]], schema=_PICKLED)

    # The plans are collected, so that no later action can plan a changed file anew.
    plans: list[Plan] = [pickle.loads(row.pickled) for row in _spread(spark, files, plan, _PICKLED).collect()]
    plans.sort(key=lambda plan: plan.path)
    schema = _joint_schema(plans)

    def good(piece: Piece) -> Iterator[pa.RecordBatch]:
        return (_conformed(rows, schema) for rows in cleanser.read(piece) if not isinstance(rows, dict))

    def rejected(piece: Piece) -> Iterator[pa.RecordBatch]:
        rows = (row for row in cleanser.read(piece) if isinstance(row, dict))
        while batch := list(islice(rows, _REJECTED_PER_BATCH)):
            yield pa.RecordBatch.from_pylist(batch, _REJECTED)

    of_accepted = [piece for plan in plans if plan.accepted for piece in plan.pieces]
    of_invalid = [piece for plan in plans if plan.report["records"]["invalid"] for piece in plan.pieces]
    reports = [(plan.path, plan.accepted, json.dumps(plan.report)) for plan in plans]
    return Cleansed(
        _spread(spark, of_accepted, good, schema),
        _spread(spark, of_invalid, rejected, _REJECTED),
        spark.createDataFrame(reports, "file string, accepted boolean, report string"),
    )


def _spread(
    spark: SparkSession, items: list[Any], work: Callable[[Any], Iterator[pa.RecordBatch]], schema: pa.Schema
) -> DataFrame:
    """Gives each item a task of its own."""

    def work_on_all(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for item in batch["pickled"].to_pylist():
                yield from work(pickle.loads(item))

    frame = spark.createDataFrame(pa.table([[pickle.dumps(item) for item in items]], schema=_PICKLED))
    tasks = frame.repartition(min(max(len(items), 1), _MAX_TASKS))
    return tasks.mapInArrow(work_on_all, from_arrow_schema(schema, prefer_timestamp_ntz=True))


def _joint_schema(plans: list[Plan]) -> pa.Schema:
    """Under a pipeline config, each file's header decides its columns."""
    deciding = [plan for plan in plans if plan.accepted] or plans
    schemas = [plan.schema for plan in deciding if plan.schema is not None]
    fields = pa.unify_schemas(schemas) if schemas else []

    def is_unknown_to_spark(kind: pa.DataType) -> bool:
        return bool(pa.types.is_time(kind) or pa.types.is_timestamp(kind) and kind.unit == "ns")

    return pa.schema(field.with_type(pa.string()) if is_unknown_to_spark(field.type) else field for field in fields)


def _conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    own = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns = [own.get(field.name, pa.nulls(batch.num_rows)).cast(field.type) for field in schema]
    return pa.record_batch(columns, schema=schema)


def _open(path: str) -> Any:
    if "://" not in path:
        return open(path, "rb", buffering=0)
    system, within = pyarrow.fs.FileSystem.from_uri(path)
    return system.open_input_file(within)
