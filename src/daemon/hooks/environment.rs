//! The variables that a hook gets.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use intaked_engine::report::escape::unescape_name;
use intaked_engine::report::{Delivery, Report};

use crate::config::Inbound;
use crate::handover::{current_paths, trusted_receipt_path};
use crate::ledger::MissedDeadline;
use crate::receipt::Receipt;

pub type Variables = Vec<(&'static str, OsString)>;

/// This looks at the inbound's folders, so it may block.
pub fn of_hook(
    inbound: &Inbound,
    state_dir: &Path,
    report: Option<Report>,
    missed: Option<MissedDeadline>,
) -> Variables {
    let mut variables = vec![("INTAKED_INBOUND", inbound.name.clone().into())];
    if let Some(MissedDeadline { expected, due }) = missed {
        variables.extend([("INTAKED_EXPECTED", expected.into()), ("INTAKED_DUE", due.to_string().into())]);
    }
    if let Some(report @ Report { delivery: Some(delivery), .. }) = &report {
        variables.extend(of_delivery(inbound, report, delivery));
        let published = inbound.paths.receipts.as_ref().and_then(|folder| trusted_receipt_path(folder, delivery));
        let receipt = published.or_else(|| write_receipt(&inbound.name, state_dir, report).ok());
        variables.push(("INTAKED_RECEIPT", receipt.unwrap_or_default().into()));
    }
    variables
}

/// An inbound runs one hook at a time, so one file serves them all.
fn write_receipt(inbound: &str, state_dir: &Path, report: &Report) -> io::Result<PathBuf> {
    let path = state_dir.join(format!("hook-{inbound}.receipt.html"));
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o640).open(&path)?;
    file.write_all(Receipt::new(report).page().as_bytes()).map(|()| path)
}

fn of_delivery(inbound: &Inbound, report: &Report, delivery: &Delivery) -> Variables {
    let paths = &inbound.paths;
    let (path, report_path) = current_paths(paths.for_outcome(delivery.outcome), delivery);
    let path_in = |folder: Option<&Path>, name: &Option<String>| {
        folder.zip(name.as_ref()).map(|(folder, name)| folder.join(unescape_name(name))).unwrap_or_default()
    };
    vec![
        ("INTAKED_DELIVERY", delivery.id.to_string().into()),
        ("INTAKED_OUTCOME", delivery.outcome.to_string().into()),
        ("INTAKED_REASON", delivery.reason.map(|reason| reason.to_string()).unwrap_or_default().into()),
        ("INTAKED_FILE", unescape_name(&report.file.name)),
        ("INTAKED_REPORT", report_path.into()),
        ("INTAKED_PATH", path.unwrap_or_default().into()),
        ("INTAKED_ORIGINAL", path_in(paths.originals.as_deref(), &delivery.original).into()),
        ("INTAKED_REJECTED", path_in(Some(&paths.quarantine), &delivery.rejected).into()),
        ("INTAKED_SIZE", report.file.size.to_string().into()),
        ("INTAKED_SHA256", report.file.sha256.clone().unwrap_or_default().into()),
        ("INTAKED_RECORDS", report.records.total.to_string().into()),
        ("INTAKED_FINDINGS", report.finding_count.to_string().into()),
    ]
}
