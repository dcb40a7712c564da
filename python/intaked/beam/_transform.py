"""Plans each file on one worker, and spreads its pieces over all of them."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics import Metrics
from apache_beam.typehints.decorators import IOTypeHints

from intaked._check import Json, ProfileLike, load
from intaked._pieces import PIECE_BYTES, Cleanser, Piece, Plan


class Cleansed(NamedTuple):
    #: `pyarrow.RecordBatch`es, from accepted files only.
    good: beam.PCollection
    #: A dict for each bad row, with its `file`, `line`, `raw` text and `findings`.
    rejected: beam.PCollection
    #: The report of each file, as a dict.
    reports: beam.PCollection


class Cleanse(beam.PTransform):
    """Takes paths, or the results of `fileio.MatchFiles`, and gives `Cleansed`."""

    def __init__(self, profile: ProfileLike, *, piece_bytes: int = PIECE_BYTES) -> None:
        super().__init__()
        self._cleanser = make_cleanser(profile, piece_bytes)

    def default_type_hints(self) -> IOTypeHints:
        """Beam would otherwise warn that it cannot use `Cleansed` as a type hint."""
        return IOTypeHints.empty()

    def expand(self, paths: beam.PCollection) -> Cleansed:
        plans, pieces = plan(paths, self._cleanser)
        rows = pieces | "Read" >> beam.FlatMap(_tagged_rows, self._cleanser).with_outputs("rejected", main="good")
        return Cleansed(rows.good, rows.rejected, plans | "Reports" >> beam.Map(lambda plan: plan.report))


def make_cleanser(profile: ProfileLike, piece_bytes: int) -> Cleanser:
    return Cleanser(load(profile), _open, piece_bytes)


def plan(paths: beam.PCollection, cleanser: Cleanser) -> tuple[beam.PCollection, beam.PCollection]:
    """Gives each `Plan`, and each `Piece`."""
    plans = paths | "Spread files" >> beam.Reshuffle() | "Plan" >> beam.Map(_plan, cleanser)
    # This also keeps a runner from planning a file again when it retries one of its pieces.
    return plans, plans | "Pieces" >> beam.FlatMap(lambda plan: plan.pieces) | "Spread pieces" >> beam.Reshuffle()


def counted_rows(piece: Piece, cleanser: Cleanser) -> Iterator[Any]:
    good, rejected = _counter("good_rows"), _counter("rejected_rows")
    _counter("pieces").inc()
    for rows in cleanser.read(piece):
        if isinstance(rows, dict):
            rejected.inc()
        else:
            good.inc(rows.num_rows)
        yield rows


def _tagged_rows(piece: Piece, cleanser: Cleanser) -> Iterator[Any]:
    for rows in counted_rows(piece, cleanser):
        yield beam.pvalue.TaggedOutput("rejected", rows) if isinstance(rows, dict) else rows


def _plan(file: Any, cleanser: Cleanser) -> Plan:
    planned = cleanser.plan(os.fspath(getattr(file, "path", file)))
    report: Json = planned.report
    _counter("accepted_files" if planned.accepted else "refused_files").inc()
    _counter("bytes").inc(report["file"]["size"])
    return planned


def _counter(name: str) -> Any:
    return Metrics.counter("intaked", name)


def _open(path: str) -> Any:
    # The engine hashes the bytes as they are stored, and unpacks them itself.
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
