"""`validate` and `read`."""

import gzip
import io
import os
import pickle
import re
import signal
import subprocess
import sys
import zipfile

import intaked
import polars as pl
import pyarrow as pa
import pytest
from support import ORDERS, PROJECT, of_binary, orders, write_profile, write_scenarios


@pytest.fixture
def profile(tmp_path):
    return write_profile(tmp_path, ORDERS)


class Stream:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


def test_every_kind_of_source_gives_the_binarys_result(tmp_path, profile):
    data, path = orders(range(1, 9000)).encode(), tmp_path / "a.csv"
    path.write_bytes(data)
    expected = of_binary(profile, path)
    with path.open("rb") as file:
        for source in [path, str(path), file]:
            result = intaked.read(source, profile)
            assert (pa.table(result).to_pylist(), result.rejected, result.report) == expected
    advanced = io.BytesIO(b"junk" + data)
    advanced.seek(4)
    for source in [data, memoryview(data), Stream(data), advanced]:
        assert intaked.validate(source, profile, name="a.csv") == expected.report
    assert pl.DataFrame(intaked.read(data, profile)).to_dicts() == expected.rows


def test_archives_workbooks_and_json_are_the_engines(tmp_path, profile):
    data, archive = orders(range(1, 9)).encode(), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("a.csv", data)
    assert pa.table(intaked.read(archive.getvalue(), profile, name="a.zip")).num_rows == 8
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(data))
    with gzip.open(tmp_path / "a.csv.gz") as unpacked:
        assert intaked.validate(unpacked, profile)["valid"]

    sheet = write_profile(tmp_path, {"format": "excel", "columns": [{"name": "sku"}], "extraColumns": "ignore"})
    schema = PROJECT / "config/profiles/delivery.schema.json"
    for own, file in [(sheet, "workbooks/prices.xlsxwriter.xlsx"), (schema, "json/invalid-values.jsonl")]:
        report = intaked.validate(PROJECT / "fixtures" / file, own)
        assert report["records"]["total"] and report == of_binary(own, PROJECT / "fixtures" / file).report
    with pytest.raises(intaked.ProfileError, match="only a profile with columns"):
        intaked.read(b"{}", schema)


def test_a_refused_file_gives_no_rows(profile):
    result = intaked.read(orders(range(1, 9), bad_every=2).encode(), profile, name="a.csv")
    assert not result.accepted and len(result.rejected) == 4
    with pytest.raises(intaked.RefusedError, match="a.csv is refused: 4 of 8 rows are invalid"):
        pa.table(result)
    assert intaked.read(orders(range(1, 99)).encode() + b'1,"open', profile).rejected == []


def test_no_rows_have_a_schema_and_a_decimal_without_a_scale_is_text(tmp_path):
    profile = write_profile(tmp_path, {"format": "csv", "columns": [{"name": "n", "type": "decimal"}, {"name": "m"}]})
    assert pa.table(intaked.read(b"n;m\n", profile)).schema.names == ["n", "m"]
    assert pa.table(intaked.read(b"n;m\n+1.125;\n", profile)).to_pylist() == [{"n": "1.125", "m": None}]


def test_faults_are_real_exceptions(tmp_path, profile):
    class Broken:
        def read(self, size):
            raise ConnectionResetError("gone")

    with pytest.raises(FileNotFoundError, match="No such file or directory: .*missing.csv"):
        intaked.validate(tmp_path / "missing.csv", profile)
    with pytest.raises(IsADirectoryError):
        intaked.validate(tmp_path, profile)
    with pytest.raises(ConnectionResetError, match="gone"):
        intaked.validate(Broken(), profile)
    with pytest.raises(TypeError, match="bytes"):
        intaked.validate(io.StringIO("id\n"), profile)
    with pytest.raises(intaked.ProfileError, match="colums"):
        intaked.Profile(write_profile(tmp_path, {"format": "csv", "colums": []}))


def test_a_pickled_profile_takes_its_lookup_along(tmp_path):
    profile, [file] = write_scenarios(tmp_path)["ebcdic"]
    expected, pickled = of_binary(profile, file).report, pickle.dumps(intaked.Profile(profile))
    profile.unlink()
    (tmp_path / "shops.csv").unlink()
    assert intaked.validate(file, pickle.loads(pickled)) == expected


def test_ctrl_c_ends_a_check_that_waits_for_its_file(tmp_path, profile):
    os.mkfifo(tmp_path / "pipe")
    code = "import intaked, sys; intaked.validate(sys.argv[1], sys.argv[2])"
    child = subprocess.Popen([sys.executable, "-c", code, tmp_path / "pipe", profile], stderr=subprocess.PIPE)
    with (tmp_path / "pipe").open("w") as pipe:
        # This is more than a pipe holds, so the engine is at work once it is written.
        pipe.write(orders(range(1, 9000)))
        pipe.flush()
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]


def test_the_manuals_examples_print_what_it_says(tmp_path):
    blocks = re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", (PROJECT / "docs/python.md").read_text(), re.M | re.S)
    for _, name, text in blocks:
        if name:
            (tmp_path / name).write_text(text)
    commands = [line[2:] for kind, _, text in blocks for line in text.splitlines() if line.startswith("$ python ")]
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "SPARK_LOCAL_IP": "127.0.0.1"}
    ran = subprocess.run("\n".join(commands), shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
    shown = [text.splitlines() for kind, _, text in blocks if kind == "console" and "$ python " in text]
    printed = [line for lines in shown for line in lines if not line.startswith("$")]
    assert len(printed) > 3 and all(line in ran.stdout.splitlines() for line in printed), ran.stdout + ran.stderr


def test_pyarrow_is_not_needed(profile):
    code = "import sys; sys.modules['pyarrow'] = None; import intaked; intaked.read(b'', sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, profile], check=True)
