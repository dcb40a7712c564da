"""Real Spark, with two executor processes."""

import json
import os
import sys
from datetime import datetime

import intaked.spark
import pytest
from pyspark.errors import PythonException
from pyspark.sql import SparkSession
from support import assert_as_binary, write_profile, write_scenarios


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("spark"))
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_DIRS=folder)
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config("spark.ui.enabled", "false")
    session = builder.config("spark.sql.warehouse.dir", folder).getOrCreate()
    yield session
    session.stop()


@pytest.mark.parametrize("name", ["orders", "pipeline", "ebcdic"])
def test_the_frames_have_the_binarys_results(spark, tmp_path, name):
    profile, files = write_scenarios(tmp_path)[name]
    good, rejected, reports = intaked.spark.cleanse(spark, files, profile, piece_bytes=6000)
    bad = [json.loads(row) for row in rejected.toJSON().collect()]
    own_reports = [json.loads(row.report) for row in reports.collect()]
    assert_as_binary(profile, files, [row.asDict() for row in good.collect()], bad, own_reports)
    assert good.rdd.getNumPartitions() > 2


def test_times_arrive_unchanged_and_a_changed_file_fails(spark, tmp_path):
    columns = [
        {"name": "at", "type": "datetime", "format": "yyyy-MM-dd HH:mm"},
        {"name": "utc", "type": "datetime"},
        {"name": "time", "type": "time"},
    ]
    profile, file = write_profile(tmp_path, {"format": "csv", "columns": columns}), tmp_path / "a.csv"
    file.write_text("at;utc;time\n2027-01-04 06:30;1970-01-01T01:00:01+01:00;08:15\n")
    good = intaked.spark.cleanse(spark, file.as_uri(), profile).good
    [row] = good.collect()
    assert (row.at, row.utc.timestamp(), row.time) == (datetime(2027, 1, 4, 6, 30), 1, "08:15:00.000000")
    file.write_text("at;utc;time\n;;09:00\n")
    with pytest.raises(PythonException, match="a.csv: the file has changed"):
        good.collect()


def test_no_accepted_file_gives_empty_frames(spark, tmp_path):
    profile, _ = write_scenarios(tmp_path)["orders"]
    for files in [[], [tmp_path / "orders/empty.csv"]]:
        assert [frame.count() for frame in intaked.spark.cleanse(spark, files, profile)] == [0, 0, len(files)]
