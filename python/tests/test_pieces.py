"""Pieces of any size give what one pass gives."""

import tempfile
from datetime import date
from pathlib import Path

import intaked
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from intaked._pieces import Cleanser
from support import COLUMNS, ORDERS, Outcome, of_binary, orders, write_profile, write_scenarios


def cleanser(profile, piece_bytes):
    return Cleanser(intaked.Profile(profile), lambda path: open(path, "rb"), piece_bytes, date.today())


def of_pieces(profile, file, piece_bytes):
    own = cleanser(profile, piece_bytes)
    plan = own.plan(str(file))
    given = [rows for piece in plan.pieces for rows in own.read(piece)]
    rows = [row for batch in given if not isinstance(batch, dict) for row in batch.to_pylist()]
    rejected = [row for row in given if isinstance(row, dict) and row.pop("file")]
    return Outcome(rows, rejected, plan.report), len(plan.pieces)


LINES = st.sampled_from(
    [
        "1,plain,1.50,2027-01-01",
        "2,é€,2,",
        '3,"a\n4,b,1,2027-01-01\r\n""c""",3,',
        "x,bad,1,",
        "5,short",
        "",
        "# comment",
        "id,note,price,day",
    ]
)
KEYS = st.fixed_dictionaries(
    {"maxInvalid": st.sampled_from(["99%", "99%", "99%", 3])},
    optional={"comment": st.just("#"), "footer": st.sampled_from([False, {"lines": 1}, {"from": "END.*"}])},
)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(
    lines=st.lists(LINES, min_size=30, max_size=120),
    line_end=st.sampled_from(["\n", "\r\n"]),
    ending=st.sampled_from(["", "\n", "\nEND of 7\n", '\n6,"open']),
    encoding=st.sampled_from(
        [("utf-8", None), ("utf-8-sig", None), ("utf-16", None), ("cp1252",) * 2, ("cp1140",) * 2]
    ),
    keys=KEYS,
    piece_bytes=st.integers(1, 700),
)
def test_any_piece_size_gives_the_binarys_result(lines, line_end, ending, encoding, keys, piece_bytes):
    with tempfile.TemporaryDirectory() as folder:
        stated = {"encoding": encoding[1]} if encoding[1] else {}
        profile, file = write_profile(Path(folder), ORDERS | keys | stated), Path(folder, "a.csv")
        file.write_bytes((line_end.join(["id,note,price,day", *lines]) + ending).encode(encoding[0]))
        assert of_pieces(profile, file, piece_bytes)[0] == of_binary(profile, file)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_file_of_many_blocks_is_split(tmp_path, encoding):
    profile = write_profile(tmp_path, ORDERS | {"encoding": encoding})
    text = orders(range(1, 40_000)) + ("0,😀,1,\n" * 20_000 if encoding != "cp1252" else "")
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    outcome, pieces = of_pieces(profile, tmp_path / "a.csv", 100_000)
    assert pieces > 10 and outcome == of_binary(profile, tmp_path / "a.csv")


def test_only_what_can_be_split_is(tmp_path):
    scenarios = write_scenarios(tmp_path)
    counts = {file.name: of_pieces(profile, file, 2000)[1] for profile, files in scenarios.values() for file in files}
    assert all(counts.pop(name) > 5 for name in ["quoted.csv", "sales.csv", "shops.dat"])
    assert counts == {"packed.csv.gz": 1, "too-many.csv": 1, "cut-off.csv": 0, "empty.csv": 0}
    unique = write_profile(tmp_path, ORDERS | {"uniqueBy": ["id"]})
    assert of_pieces(unique, tmp_path / "orders/quoted.csv", 2000)[1] == 1


def test_a_file_with_bad_rows_gives_no_good_ones_unless_the_profile_rejects_rows(tmp_path):
    profile = write_profile(tmp_path, {"format": "csv", "columns": COLUMNS})
    (tmp_path / "a.csv").write_text(orders(range(1, 300), bad_every=299))
    outcome, pieces = of_pieces(profile, tmp_path / "a.csv", 1000)
    assert (pieces, outcome.rows, len(outcome.rejected)) == (1, [], 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"id,note,price", b"id,price,note"),
        lambda data: data.replace(b"39999.5", b"39998.5"),
        lambda data: data + b"7,more,1,\n",
        lambda data: data[:-100],
    ],
)
def test_a_piece_of_a_changed_file_fails(tmp_path, change):
    file, own = tmp_path / "a.csv", cleanser(write_profile(tmp_path, ORDERS), 100_000)
    file.write_text(orders(range(1, 40_000)))
    last = own.plan(str(file)).pieces[-1]
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(intaked.ChangedError, match="a.csv: the file has changed"):
        list(own.read(last))
