"""Real Beam, with two worker processes."""

import json
import os
import pickle
import subprocess
import sys
import uuid

import apache_beam as beam
import intaked.beam
import pyarrow.parquet as pq
from apache_beam.io import fileio
from apache_beam.options.pipeline_options import PipelineOptions
from support import assert_as_binary, read_lines, write_scenarios

RUNNER = ["--runner=FnApiRunner", "--direct_running_mode=multi_processing", "--direct_num_workers=2"]


def test_the_transform_gives_the_binarys_results(tmp_path):
    def keep(element, folder):
        (folder / f"{os.getpid()}.{uuid.uuid4()}").write_bytes(pickle.dumps(element))

    scenarios, pipeline = write_scenarios(tmp_path), beam.Pipeline(options=PipelineOptions(RUNNER))
    for name, (profile, _) in scenarios.items():
        paths = pipeline | f"{name} files" >> fileio.MatchFiles(f"{tmp_path / name}/*")
        cleansed = paths | name >> intaked.beam.Cleanse(profile, piece_bytes=2000)
        for kind in ["good", "rejected", "reports"]:
            (tmp_path / f"{name}.{kind}").mkdir()
            _ = getattr(cleansed, kind) | f"{name} {kind}" >> beam.Map(keep, tmp_path / f"{name}.{kind}")
    # No worker may need the lookup's file.
    lookup = (tmp_path / "shops.csv").rename(tmp_path / "away")
    result = pipeline.run()
    result.wait_until_finish()
    lookup.rename(tmp_path / "shops.csv")

    def kept(pattern):
        return [pickle.loads(file.read_bytes()) for file in tmp_path.glob(pattern)]

    for name, (profile, files) in scenarios.items():
        rows = [row for batch in kept(f"{name}.good/*") for row in batch.to_pylist()]
        assert_as_binary(profile, files, rows, kept(f"{name}.rejected/*"), kept(f"{name}.reports/*"))
    assert len({file.stem for file in tmp_path.glob("*.good/*")} - {str(os.getpid())}) >= 2

    def count(name):
        return sum(each.result for each in result.metrics().query()["counters"] if each.key.metric.name == name)

    assert (count("accepted_files"), count("refused_files")) == (4, 3)
    assert count("good_rows") == sum(batch.num_rows for batch in kept("*.good/*"))
    assert count("rejected_rows") == len(kept("*.rejected/*"))


def test_the_pipeline_can_be_run_again(tmp_path):
    (profile, files), out = write_scenarios(tmp_path)["orders"], tmp_path / "out[1]"
    command = [sys.executable, "-m", "intaked.beam", "--profile", profile, "--output", out, *RUNNER]
    (tmp_path / "orders/.uploading.csv").write_text("half a hea")
    (tmp_path / ".orders").mkdir()
    (tmp_path / ".orders/staged.csv").write_text("half a hea")
    for pattern, piece_bytes in [("./orders/*", "2000"), (tmp_path / "*orders/*", "9000")]:
        ran = subprocess.run([*command, "--input", pattern, "--piece-bytes", piece_bytes], cwd=tmp_path, check=False)
        rejected = [row for file in out.glob("rejected/*.jsonl") for row in read_lines(file)]
        reports = [json.loads(file.read_text()) for file in out.glob("reports/*.json")]
        assert_as_binary(profile, files, pq.read_table(out / "good").to_pylist(), rejected, reports)
        assert ran.returncode == 1 and not list(out.glob("_unfinished/*"))
    ran = subprocess.run([*command, "--input", tmp_path / "none/*"], capture_output=True, text=True, check=False)
    assert ran.returncode == 2 and "no file matches" in ran.stderr
