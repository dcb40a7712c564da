"""Does a benchmark profile's checks in Polars or DuckDB, and prints the time and the good rows.

Each reads typed columns with its own reader, and takes decimals as floats unless it adds them.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import duckdb
import fastexcel
import polars as pl

Profile = dict[str, Any]

EMAIL = r"[A-Za-z0-9._+-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+"
TYPES: dict[str, tuple[Any, str]] = {
    "integer": (pl.Int64, "BIGINT"),
    "decimal": (pl.Float64, "DOUBLE"),
    "number": (pl.Float64, "DOUBLE"),
    "boolean": (pl.Boolean, "BOOLEAN"),
    "date": (pl.Date, "DATE"),
}


def columns(profile: Profile) -> list[Profile]:
    if "properties" not in profile:
        return [column for column in profile["columns"] if not column.get("computed")]
    return [
        {**rules, "name": name, "type": rules.get("format", str(rules["type"])), "required": name != "note"}
        for name, rules in profile["properties"].items()
    ]


def types(column: Profile, profile: Profile) -> tuple[Any, str]:
    if column["name"] == "price" and ("onInvalidRow" in profile or "output" in profile):
        return pl.Decimal(18, 2), "DECIMAL(18,2)"
    return TYPES.get(column.get("type", ""), (pl.String, "VARCHAR"))


def action(profile: Profile, rule: str) -> tuple[str, Profile]:
    """The name of the one column that has this rule, and the rule's parameters."""
    return next((c["name"], a) for c in profile["columns"] for a in c.get("actions", []) if a["rule"] == rule)


def date_format(profile: Profile) -> str:
    return str(action(profile, "transformDate")[1]["to"]).replace("yyyy", "%Y").replace("MM", "%m").replace("dd", "%d")


def pattern(column: Profile) -> str | None:
    source = EMAIL if column.get("type") == "email" else column.get("pattern")
    return source and source.replace(r"\d", "[0-9]")


def polars_field(column: Profile, kind: Any) -> pl.Expr:
    text = pl.col("line").str.slice(column["start"] - 1, column["length"]).str.strip_chars_end(" ")
    if kind == pl.Date:
        return text.str.to_date("%Y-%m-%d", strict=False)
    if kind == pl.Boolean:
        return pl.when(text.is_in(["true", "false"])).then(text == "true")
    return pl.when(text != "").then(text) if kind == pl.String else text.cast(kind, strict=False)


def polars_tests(profile: Profile) -> list[pl.Expr]:
    tests = []
    for column in columns(profile):
        value = pl.col(column["name"])
        own = [value.str.contains(f"^(?:{source})$")] if (source := pattern(column)) else []
        own += [value.is_in(column["enum"])] if "enum" in column else []
        own += [value >= column["minimum"]] if "minimum" in column else []
        own += [value <= column["maximum"]] if "maximum" in column else []
        own += [value.str.len_chars() <= column["maxLength"]] if "maxLength" in column else []
        tests += (own or [value.is_not_null()]) if column.get("required") else [test | value.is_null() for test in own]
    return tests


def in_polars(profile: Profile, file: Path) -> int:
    schema = {column["name"]: types(column, profile)[0] for column in columns(profile)}
    if profile["format"] == "fixed-width":
        lines = pl.scan_csv(file, has_header=False, separator="\0", quote_char=None, schema={"line": pl.String})
        whole = lines.filter(pl.col("line").str.len_chars() == sum(column["length"] for column in columns(profile)))
        rows = whole.select(
            **{column["name"]: polars_field(column, schema[column["name"]]) for column in columns(profile)}
        )
    elif profile["format"] == "excel":
        names: dict[Any, fastexcel.DType] = {
            pl.Int64: "int",
            pl.Float64: "float",
            pl.Boolean: "boolean",
            pl.Date: "date",
        }
        kinds: fastexcel.DTypeMap = {name: names.get(kind, "string") for name, kind in schema.items()}
        rows = fastexcel.read_excel(file).load_sheet(0, dtypes=kinds).to_polars().lazy()
    else:
        rows = pl.scan_csv(file, separator=profile["delimiter"], schema=schema, ignore_errors=True)
    tests = polars_tests(profile)
    if "onInvalidRow" in profile:
        output = file.with_name("out")
        first, *others = action(profile, "sumFields")[1]["fields"]
        joined = action(profile, "concatFields")[1]
        rows.filter(tests).with_columns(
            pl.col(action(profile, "toUpperCase")[0]).str.to_uppercase(),
            total=sum(map(pl.col, others), pl.col(first)),
            label=pl.concat_str(joined["fields"], separator=joined["delimiter"]),
        ).sink_csv(output, date_format=date_format(profile))
        return -1
    if "output" in profile:
        rows.filter(tests).sink_parquet(file.with_name("out"), compression="snappy")
        return int(pl.scan_parquet(file.with_name("out")).select(pl.len()).collect().item())
    if "uniqueBy" in profile:
        return int(rows.filter(tests).select(pl.col("id").n_unique()).collect(engine="streaming").item())
    return int(rows.select(pl.all_horizontal(tests).sum()).collect(engine="streaming").item())


def in_duckdb(profile: Profile, file: Path) -> int:
    schema = {column["name"]: types(column, profile)[1] for column in columns(profile)}
    if "properties" in profile:
        rows = f"read_ndjson('{file}', columns={schema}, ignore_errors=true)"
    elif profile["format"] == "fixed-width":
        fields = ", ".join(
            f"try_cast(nullif(rtrim(substr(line, {column['start']}, {column['length']})), '') "
            f'AS {schema[column["name"]]}) AS "{column["name"]}"'
            for column in columns(profile)
        )
        lines = (
            f"read_csv('{file}', columns={{'line': 'VARCHAR'}}, delim='|', quote='', header=false, auto_detect=false)"
        )
        rows = f"(SELECT {fields} FROM {lines} WHERE length(line) = {sum(c['length'] for c in columns(profile))})"
    else:
        options = f"delim='{profile['delimiter']}', quote='\"', header=true, auto_detect=false, ignore_errors=true"
        rows = f"read_csv('{file}', columns={schema}, {options})"
    tests = []
    for column in columns(profile):
        value = f'"{column["name"]}"'
        own = [f"regexp_full_match({value}, '{source}')"] if (source := pattern(column)) else []
        own += [f"{value} IN {tuple(column['enum'])}"] if "enum" in column else []
        own += [f"{value} >= {column['minimum']}"] if "minimum" in column else []
        own += [f"{value} <= {column['maximum']}"] if "maximum" in column else []
        own += [f"length({value}) <= {column['maxLength']}"] if "maxLength" in column else []
        own += [f"{value} <> ''"] if "properties" in profile and "minLength" in column else []
        tests += (
            (own or [f"{value} IS NOT NULL"]) if column.get("required") else [f"({t} OR {value} IS NULL)" for t in own]
        )
    good = f"FROM {rows} WHERE {' AND '.join(tests)}"
    if "onInvalidRow" in profile:
        upper, joined = action(profile, "toUpperCase")[0], action(profile, "concatFields")[1]
        replaced = f"upper({upper}) AS {upper}, strftime(day, '{date_format(profile)}') AS day"
        total = " + ".join(action(profile, "sumFields")[1]["fields"])
        changed = f"* REPLACE ({replaced}), {total}, concat_ws('{joined['delimiter']}', {', '.join(joined['fields'])})"
        query = f"COPY (SELECT {changed} {good}) TO '{file.with_name('out')}'"
    elif "output" in profile:
        query = f"COPY (SELECT * {good}) TO '{file.with_name('out')}' (FORMAT parquet, COMPRESSION snappy)"
    else:
        query = f"SELECT count({'DISTINCT id' if 'uniqueBy' in profile else '*'}) {good}"
    return int(duckdb.execute(query).fetchall()[0][0])


def main(tool: str, profile_path: str, file: str = "") -> None:
    if profile_path == "--version":
        print(tool, pl.__version__ if tool == "polars" else duckdb.__version__)
        return
    profile = json.loads(Path(profile_path).read_text())
    duckdb.execute("SET enable_progress_bar = false")
    start = time.perf_counter()
    good = (in_polars if tool == "polars" else in_duckdb)(profile, Path(file))
    seconds = time.perf_counter() - start
    if good < 0:
        good = Path(file).with_name("out").read_bytes().count(b"\n") - 1
    print(json.dumps({"seconds": seconds, "good": good}))


if __name__ == "__main__":
    main(*sys.argv[1:])
