//! `recordTerminator`, and the shipped profiles for EDI envelopes.

use crate::support::*;

const X12: &str = "ISA*00*          *00*          *ZZ*ACME           *ZZ*US             *270104*0612*U*00401*000000007*0*P*>~\
    GS*PO*ACME*US*20270104*0612*5*X*004010~ST*850*0001~BEG*00*SA*77**20270104~PO1*1*3*EA*5\" nail~SE*4*0001~GE*1*5~\
    IEA*1*000000007~";

const EDIFACT: &str = "UNA:+.? 'UNB+UNOA:3+ACME+US+270104:0612+R7'UNH+1+ORDERS:D:96A:UN'FTX+AAI+++O?'Neil?+Co??'\
    UNT+3+1'UNH+2+ORDERS:D:96A:UN'BGM+220'UNT+3+2'UNZ+2+R7'";

#[test]
fn x12_envelopes_are_checked() {
    let profile = shipped_profile("x12.json");
    for sound in [X12.to_owned(), X12.replace('~', "~\r\n"), X12.repeat(2)] {
        assert_eq!(check(&profile, sound).has(&[]).report["warnings"], json!([]));
    }
    for (right, wrong, fault) in [
        ("SE*4", "SE*5", "/rows/5/segments equals"),
        ("SE*4*0001", "SE*4*0002", "/rows/5/control equals"),
        ("GE*1*5", "GE*2*5", "/rows/6/transactionSets equals"),
        ("GE*1*5", "GE*1*6", "/rows/6/control equals"),
        ("IEA*1", "IEA*2", "/rows/7/groups equals"),
        ("IEA*1*000000007", "IEA*1*000000008", "/rows/7/control equals"),
        ("SE*4*0001~", "", "/rows/5 sequence"),
        ("IEA*1*000000007~", "", "sequence"),
    ] {
        check(&profile, X12.replace(right, wrong)).has(&[fault]);
    }
}

#[test]
fn an_edifact_trailer_counts_groups_or_else_messages() {
    let profile = shipped_profile("edifact.json");
    let grouped = EDIFACT.replace("R7'UNH", "R7'UNG+ORDERS+A+B+270104:0612+G1'UNH").replace("UNZ", "UNE+2+G1'UNZ");
    check(&profile, EDIFACT).has(&[]);
    check(&profile, EDIFACT.replace("UNZ+2", "UNZ+1")).has(&["/rows/8/count equals"]);
    check(&profile, grouped.replace("UNZ+2", "UNZ+1") + EDIFACT).has(&[]);
    check(&profile, &grouped).has(&["/rows/10/count equals"]);
    check(&profile, EDIFACT.replace("UNT+3+2", "UNT+4+1")).has(&["/rows/7/segments equals", "/rows/7/control equals"]);
}

#[test]
fn a_terminator_ends_records_except_in_quotes_and_after_an_escape() {
    let profile =
        with(&csv(json!([{ "name": "a" }, { "name": "b" }])), json!({ "recordTerminator": "|~", "escape": "?" }));
    let rows = convert(&profile, "a,b|~\r\n\"x|~y\",1\n2|~p?|~q,|r|~\n\n").has(&[]).rows();
    assert_eq!(json!(rows), json!([{ "a": "x|~y", "b": "1\n2" }, { "a": "p|~q", "b": "|r" }]));
}

#[test]
fn the_daemon_does_not_wait_for_a_line_end_after_a_terminator() {
    let site = Site::new("profile = 'x12.json'");
    site.deliver("order.edi", X12.replace("nail", &"n".repeat(1028 - X12.len())));
    assert_eq!(site.once(), 0);
    assert_eq!(site.report("accepted/order.edi")["file"]["size"], 1024);
}
