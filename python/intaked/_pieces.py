"""The two steps that Beam and Spark share: plan each file, and read each piece."""

import json
import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import pyarrow as pa

from intaked._check import Json, Readable, gather, parse_lines
from intaked._native import ChangedError, Pass, Profile

PIECE_BYTES = 32 << 20
BATCH_BYTES = 4 << 20


class Piece(NamedTuple):
    path: str
    number: int
    #: Only the engine reads this.
    plan: str


class Plan(NamedTuple):
    path: str
    report: Json
    accepted: bool
    #: `None` if the profile has no columns, or the file no header that could be read.
    schema: "pa.Schema | None"
    pieces: list[Piece]


@dataclass(frozen=True)
class Cleanser:
    """All that a worker needs. It is made where the job is launched, so all workers agree on profile and date."""

    profile: Profile
    open: Callable[[str], AbstractContextManager[Readable]]
    piece_bytes: int
    today: date = field(default_factory=date.today)

    def plan(self, path: str) -> Plan:
        with self.open(path) as file:
            name, today = posixpath.basename(path), self.today.isoformat()
            events = gather(Pass.plan(file, name, self.profile, today, self.piece_bytes))
        schema = pa.table(events["rows"][0]).schema if events["rows"] else None
        pieces = [Piece(path, number, plan) for number, plan in enumerate(events["piece"])]
        return Plan(path, json.loads(events["report"][0]), events["accepted"][0], schema, pieces)

    def read(self, piece: Piece) -> Iterator["pa.RecordBatch | Json"]:
        """Gives batches of good rows, and each rejected row."""
        with self.open(piece.path) as file:
            try:
                for kind, payload in Pass.read_piece(file, piece.plan, self.profile, BATCH_BYTES):
                    if kind == "rejected":
                        yield from ({"file": piece.path, **row} for row in parse_lines(payload))
                    elif len(payload) > 0:
                        yield from pa.table(payload).combine_chunks().to_batches()
            except ChangedError as error:
                raise ChangedError(f"{piece.path}: {error}") from None


def absolute(path: str | os.PathLike[str]) -> str:
    """Workers have working directories of their own."""
    return os.fspath(path) if "://" in os.fspath(path) else os.path.abspath(path)
