//! NULs where an upload was never written.

use crate::support::*;

fn pairs() -> Value {
    with(&csv(json!([{ "name": "k" }, { "name": "v" }])), json!({ "header": false }))
}

fn fixed(keys: Value) -> Value {
    let columns = json!([{ "name": "k", "start": 1, "length": 2 }, { "name": "v", "start": 3, "length": 6 }]);
    with(&json!({ "format": "fixed-width", "columns": columns }), keys)
}

fn nuls(count: usize) -> String {
    "\0".repeat(count)
}

#[test]
fn a_tail_or_a_hole_of_nuls_condemns_the_file() {
    let rejecting = with(&pairs(), json!({ "onInvalidRow": "reject" }));
    for data in [
        format!("A,hello\nB,wor{}", nuls(1 << 20)),
        format!("A,hello\nB,wor{}", nuls(17 << 20)),
        format!("A,hello\nB,wor{}", nuls(1)),
        format!("A,hello\nB,w{}ld\nC,x\n", nuls(16)),
        format!("A,hello\nB,\"w{}\"\nC,x\n", nuls(4096)),
    ] {
        let checked = convert(&rejecting, data);
        checked.has(&["nul"]).says("line 2: ").says("NUL byte").says("broke off");
        assert_eq!((&checked.report["status"], &checked.output), (&json!("INVALID"), &None));
    }
    check(&csv(json!([{ "name": "k" }])), nuls(4096)).has(&["nul"]);
    check(&json!({ "format": "jsonl", "schema": true }), format!("1\n2{}", nuls(4096))).has(&["nul"]);
    check(&json!(true), format!("[1,{}", nuls(4096))).has(&["nul"]);
}

#[test]
fn fixed_width_records_of_only_nuls_are_a_hole() {
    let rejecting = json!({ "onInvalidRow": "reject" });
    check(&fixed(json!({})), format!("A hello \n{}\n", nuls(8))).has(&["nul"]).says("line 2");
    check(&fixed(json!({ "framing": "fixed" })), format!("A hello {}", nuls(16))).has(&["nul"]);
    check(&fixed(rejecting.clone()), format!("A hello \nB w{}ld\n", nuls(4096))).has(&["nul"]);
    check(&fixed(rejecting), format!("A hello \nB w{}", nuls(17 << 20))).has(&["nul"]);
}

#[test]
fn nuls_that_pad_a_value_or_are_a_number_are_no_hole() {
    check(&pairs(), format!("A{},hello{}\n", nuls(30), nuls(3))).has(&[]);
    check(&fixed(json!({})), format!("A {}\nB x{}", nuls(6), nuls(5))).has(&[]);
    let zeros =
        json!({ "framing": "fixed", "columns": [{ "name": "n", "start": 1, "length": 4, "storage": "binary" }] });
    assert_eq!(convert(&fixed(zeros), nuls(8)).rows(), [json!({ "n": 0 }), json!({ "n": 0 })]);
}
