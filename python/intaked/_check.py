"""Checks one file in this process."""

import io
import json
import os
from collections import defaultdict
from functools import cached_property
from typing import Any, Protocol

from intaked._native import Pass, Profile


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


Json = dict[str, Any]
Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Readable
ProfileLike = Profile | str | os.PathLike[str]


class RefusedError(ValueError):
    """The rows of a refused file were asked for. `report` says why it is refused."""

    def __init__(self, report: Json) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        cause = self.report.get("error") or self.report["findings"][0]
        return f"{self.report['file']['name']} is refused: {cause['message']}"


class Result:
    """A file's good rows as an Arrow stream, for `polars.DataFrame`, `pyarrow.table` and the like."""

    def __init__(self, events: dict[str, list[Any]]) -> None:
        self._events = events
        self.report: Json = json.loads(events["report"][0])
        #: Whether the file is accepted, in whole or without its bad rows.
        self.accepted: bool = events["accepted"][0]

    @cached_property
    def rejected(self) -> list[Json]:
        """Each bad row, with its `line`, its `raw` text and its `findings`. An unreadable file has none."""
        lots = [] if "error" in self.report else self._events["rejected"]
        return [row for lines in lots for row in parse_lines(lines)]

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        if not self.accepted:
            raise RefusedError(self.report)
        return self._events["rows"][0].__arrow_c_stream__(requested_schema)


def validate(source: Source, profile: ProfileLike, *, name: str | None = None) -> Json:
    """Returns the file's report. `name` is for a source that has none, and says whether it is an archive."""
    return Result(_check(source, profile, name, with_rows=False)).report


def read(source: Source, profile: ProfileLike, *, name: str | None = None) -> Result:
    """Like `validate`, and keeps the good rows and the rejected ones in memory."""
    return Result(_check(source, profile, name, with_rows=True))


def _check(source: Source, profile: ProfileLike, name: str | None, with_rows: bool) -> dict[str, list[Any]]:
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    # A `GzipFile` has the name of the archive that it has unpacked, so only a plain file's name counts.
    is_own_name = path is source or isinstance(source, io.FileIO | io.BufferedReader | io.BufferedRandom)
    if name is None and is_own_name and isinstance(path, str | os.PathLike):
        name = os.path.basename(path)
    file = io.BytesIO(source) if isinstance(source, bytes | bytearray | memoryview) else source
    return gather(Pass.check(file, name, load(profile), with_rows))


def load(profile: ProfileLike) -> Profile:
    return profile if isinstance(profile, Profile) else Profile(profile)


def gather(events: Pass) -> dict[str, list[Any]]:
    by_kind = defaultdict(list)
    for kind, payload in events:
        by_kind[kind].append(payload)
    return by_kind


def parse_lines(lines: bytes) -> list[Json]:
    return [json.loads(line) for line in lines.splitlines()]
