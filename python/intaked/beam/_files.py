"""The files that the pipeline writes. Their names depend only on the input, so work that is repeated replaces
its own earlier result."""

import glob
import hashlib
import json
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow.parquet as pq
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from intaked._pieces import Cleanser, Piece, Plan
from intaked.beam._transform import counted_rows

FOLDERS = ("good", "rejected", "reports")

#: It starts with an underscore, so that Spark, Hive and pyarrow pass over it.
UNFINISHED = "_unfinished"


def stem(path: str) -> str:
    """Files of one name may come from several folders. The result has no character that a glob would take."""
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in posixpath.basename(path))
    return f"{name[:100]}-{hashlib.sha256(path.encode(errors='surrogateescape')).hexdigest()[:16]}"


def prepare(output: str, paths: list[str]) -> None:
    """Removes earlier results for these files, as they may now have fewer pieces, or be refused."""
    stems = {stem(path) for path in paths}
    for folder in (FileSystems.join(output, name) for name in (*FOLDERS, UNFINISHED)):
        if not FileSystems.exists(folder):
            FileSystems.mkdirs(folder)
        listing = FileSystems.match([FileSystems.join(glob.escape(folder), "*")])[0].metadata_list
        earlier = [file.path for file in listing if posixpath.basename(file.path).split(".")[0] in stems]
        # The local file system takes even the paths to delete as globs.
        FileSystems.delete([path if "://" in path else glob.escape(path) for path in earlier])


def write_report(plan: Plan, output: str) -> None:
    with _create(output, "reports", f"{stem(plan.path)}.json") as file:
        file.write(json.dumps(plan.report, indent=2).encode() + b"\n")


def write_piece(piece: Piece, cleanser: Cleanser, output: str) -> None:
    name = f"{stem(piece.path)}.{piece.number:05}"
    good = rejected = None
    with ExitStack() as files:
        for rows in counted_rows(piece, cleanser):
            if isinstance(rows, dict):
                if rejected is None:
                    rejected = files.enter_context(_create(output, "rejected", f"{name}.jsonl"))
                rejected.write(json.dumps(rows).encode() + b"\n")
            else:
                if good is None:
                    file = files.enter_context(_create(output, "good", f"{name}.parquet"))
                    good = files.enter_context(pq.ParquetWriter(file, rows.schema))
                good.write_batch(rows)


@contextmanager
def _create(output: str, folder: str, name: str) -> Iterator[Any]:
    """The file gets its name only once it is whole."""
    temporary = FileSystems.join(output, UNFINISHED, f"{name}.{uuid.uuid4().hex}")
    with FileSystems.create(temporary, compression_type=CompressionTypes.UNCOMPRESSED) as file:
        yield file
    FileSystems.rename([temporary], [FileSystems.join(output, folder, name)])
