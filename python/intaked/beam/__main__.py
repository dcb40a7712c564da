"""Checks files on Apache Beam, and writes good/*.parquet, rejected/*.jsonl and reports/*.json.

All other options are Beam's. Exit: 0 if every file is accepted whole, 1 if a file or a row is not, 2 if the job
could not be done.
"""

import argparse
import sys
import traceback

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics.metric import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions

from intaked import Profile, ProfileError
from intaked._pieces import PIECE_BYTES, absolute
from intaked.beam import _files
from intaked.beam._transform import make_cleanser, plan


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m intaked.beam", description=__doc__, allow_abbrev=False)
    parser.add_argument("--profile", required=True, help="a profile or a pipeline config, on this machine")
    parser.add_argument("--metadata", help="the field metadata of a pipeline config")
    parser.add_argument("--input", required=True, metavar="GLOB", help="the files, on any of Beam's file systems")
    parser.add_argument("--output", required=True, metavar="DIR")
    parser.add_argument("--piece-bytes", type=int, default=PIECE_BYTES, help="how much of a file one task reads")
    arguments, others = parser.parse_known_args()
    options = PipelineOptions(others)
    FileSystems.set_options(options)

    try:
        cleanser = make_cleanser(Profile(arguments.profile, arguments.metadata), arguments.piece_bytes)
    except ProfileError as error:
        parser.exit(2, f"{error}\n")
    matched = [file.path for file in FileSystems.match([arguments.input])[0].metadata_list]
    # As in a shell, only a dot in the glob matches a hidden file or folder, which often holds an unfinished upload.
    paths = sorted(absolute(path) for path in matched if _hidden_names(path) <= _hidden_names(arguments.input))
    if not paths:
        parser.error(f"no file matches {arguments.input!r}")
    output = absolute(arguments.output)
    _files.prepare(output, paths)

    pipeline = beam.Pipeline(options=options)
    plans, pieces = plan(pipeline | beam.Create(paths, reshuffle=False), cleanser)
    _ = plans | "Write reports" >> beam.Map(_files.write_report, output)
    _ = pieces | "Write rows" >> beam.Map(_files.write_piece, cleanser, output)
    result = pipeline.run()
    if result.wait_until_finish() != beam.runners.runner.PipelineState.DONE:
        return 2

    counts = dict.fromkeys(["accepted_files", "refused_files", "good_rows", "rejected_rows"], 0)
    for counter in result.metrics().query(MetricsFilter().with_namespace("intaked").with_names(counts))["counters"]:
        counts[counter.key.metric.name] += counter.result
    print(", ".join(f"{name.replace('_', ' ')}: {count}" for name, count in counts.items()))
    return int(counts["refused_files"] + counts["rejected_rows"] > 0)


def _hidden_names(path: str) -> int:
    return sum(name.startswith(".") and name not in (".", "..") for name in path.split("/"))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception:
        # Python's own exit code would be 1, which here means bad data.
        traceback.print_exc()
        sys.exit(2)
