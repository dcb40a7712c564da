//! `profile import` of SQL, as each database's tools export it.

use crate::drafts::{columns, draft};
use crate::support::*;

#[test]
fn a_table_is_found_in_a_script() {
    let script = "SET nonsense!; -- CREATE TABLE ghost (a int);\nCREATE TABLE other (a int);\nCREATE TABLE IF NOT EXISTS shop.orders (\n  id varchar(8),\n  n smallint NOT NULL CHECK (n > 0),\n  state text CHECK (state IN ('a', 'b')) DEFAULT 'a'\n) ENGINE=x;\nALTER TABLE ONLY shop.orders ADD CONSTRAINT k PRIMARY KEY (id);\n";
    assert_says(draft("import", "a.sql", script, &[]).err, "--table: 'other', 'shop.orders'");
    let ran = draft("import", "a.sql", script, &["--table", "ORDERS"]).ok();
    assert_eq!(
        columns(&ran.json(), &["name", "maxLength", "minimum", "enum", "required"]),
        ["id 8 true", "n 1 true", "state [a,b]"]
    );
    assert_eq!(ran.json()["uniqueBy"], json!(["id"]));
    assert_says(ran.err, "line 6: DEFAULT 'a' is not carried over");
}

/// Returns the notes, once the draft is seen to have `described` columns and to accept `rows`.
#[track_caller]
fn assert_drafts(script: &str, described: &[&str], rows: &str) -> String {
    let ran = draft("import", "a.sql", script, &[]).ok();
    let profile = ran.json();
    assert_eq!(columns(&profile, &["type", "maxLength", "minimum", "enum", "required"]), described);
    assert_eq!(profile["uniqueBy"], json!([profile["columns"][0]["name"]]));
    check(&profile, format!("{}\n{rows}", columns(&profile, &["name"]).join(","))).has(&[]);
    ran.err
}

#[test]
fn oracle_scripts_are_drafted() {
    let script = r#"CREATE TABLE "HR"."STAFF" ( "NO" NUMBER(*,0), "NAME" VARCHAR2(9 CHAR) VISIBLE, "PAY" NUMBER(6,2),
        "HIRED" DATE, "SEEN" TIMESTAMP (6) WITH LOCAL TIME ZONE, "GRADE" CHAR(1 BYTE) DEFAULT 'A' NOT NULL ENABLE,
        CONSTRAINT "G" CHECK (GRADE IN ('A','B')) ENABLE, CHECK (PAY > 0) ENABLE NOVALIDATE
      ) SEGMENT CREATION DEFERRED STORAGE(INITIAL 8) TABLESPACE "DATA" ;
      ALTER TABLE "HR"."STAFF" MODIFY ("NAME" NOT NULL ENABLE);
      ALTER TABLE "HR"."STAFF" ADD CONSTRAINT "K" PRIMARY KEY ("NO") USING INDEX STORAGE(INITIAL 8) ENABLE;"#;
    let described = ["integer true", "9 true", "decimal 0.01", "datetime", "datetime", "1 [A,B] true"];
    assert_drafts(script, &described, "1,Li,.5,2027-01-04 10:11:12,2027-01-04 10:11:12.5,A\n2,Wu,,2027-01-04,,B\n");
}

#[test]
fn sql_server_scripts_are_drafted() {
    let script = "USE [hr]\nGO\nCREATE TABLE [dbo].[Staff](\n[No] [tinyint] IDENTITY(1,1) NOT NULL,\n[Key] [nvarchar](max) NULL,
        [Grade] [char](1) COLLATE Latin1_General_CI_AS NOT NULL, [Seen] [datetimeoffset](7) NULL, [Twice] AS ([No]*(2)) PERSISTED,
        [Version] [timestamp] NOT NULL, CONSTRAINT [K] PRIMARY KEY CLUSTERED ([No] ASC) WITH (PAD_INDEX = OFF) ON [PRIMARY]
        ) ON [PRIMARY]\nGO\nALTER TABLE [dbo].[Staff] ADD DEFAULT ('A') FOR [Grade]\nGO
        ALTER TABLE [dbo].[Staff] WITH CHECK ADD CONSTRAINT [G] CHECK (([Grade]='B' OR [Grade]=N'A'))\nGO\n";
    let described = ["integer 0 true", "", "1 [B,A] true", "datetime", "", "true"];
    assert_drafts(script, &described, "200,x,A,2027-01-04 10:11:12.1234567 +01:00,400,0x07D1\n");
}

#[test]
fn postgres_dumps_are_drafted() {
    let script = "\\restrict x\nSELECT pg_catalog.set_config('search_path', '', false);
        CREATE TYPE hr.grade AS ENUM ('A', 'B');
        CREATE FUNCTION hr.f() RETURNS void AS $$ BEGIN CREATE TABLE ghost (a int); END; $$ LANGUAGE plpgsql;
        CREATE TABLE hr.staff (no smallint NOT NULL, key character varying(4) DEFAULT NULL::character varying, grade hr.grade,
          paid boolean, pay numeric(6,2), skills integer[], CONSTRAINT p CHECK ((pay >= (0)::numeric)),
          CONSTRAINT k CHECK (((key)::text = ANY ((ARRAY['x'::character varying, 'y'::character varying])::text[]))));
COPY hr.staff (no, key) FROM stdin;\n1\to'x\n\\.\nCREATE UNIQUE INDEX i ON hr.staff USING btree (no);";
    let described = ["integer -32768 true", "4 [x,y]", "[A,B]", "boolean", "decimal 0", ""];
    let notes = assert_drafts(script, &described, "1,x,A,t,1.50,\"{1,2}\"\n");
    assert!(!notes.contains("cannot be read"), "{notes}");
}

#[test]
fn mysql_dumps_are_drafted() {
    let script =
        "CREATE TABLE `staff` (`no` int(10) unsigned NOT NULL AUTO_INCREMENT, `grade` enum('A','it''s') DEFAULT NULL,
        PRIMARY KEY (`no`), KEY `by_grade` (`grade`)) ENGINE=InnoDB;";
    assert_drafts(script, &["integer 0 true", "[A,it's]"], "1,it's\n");
}

#[test]
fn a_statement_that_cannot_be_read_is_named_and_hides_no_other() {
    for broken in ["CREATE TABLE broken (a int, ((;", "INSERT INTO t VALUES ('never closed);", "gibberish here;"] {
        let script = format!(
            "SELECT 1;\n{broken}\nCREATE TABLE t (a text, b text CHECK (b IN ('x')));\nALTER TABLE t ADD PRIMARY KEY (a);"
        );
        assert_says(assert_drafts(&script, &["true", "[x]"], "1,x\n"), "line 2: a statement cannot be read");
    }
}

#[test]
fn an_endless_check_is_left_out_with_a_note() {
    let (long, deep) = ("n > 0 AND ".repeat(50_000) + "n > 1", format!("{}n > 1{}", "(".repeat(900), ")".repeat(900)));
    for (condition, is_kept) in [(long, false), (deep, false), ("n > 0 AND ".repeat(1200) + "n > 1", true)] {
        let ran =
            crate::drafts::draft("import", "t.sql", format!("CREATE TABLE t (n INT CHECK ({condition}));"), &[]).ok();
        assert_eq!((ran.json()["columns"][0]["minimum"] == 2, ran.err.contains("CHECK")), (is_kept, !is_kept));
    }
}
