//! What became of the file, in a sentence, and what its sender should do now.

use intaked_engine::report::escape::printable;
use intaked_engine::report::{Outcome, Reason, Report, Status};

use super::wording::{grouped, so_many};

const ALL_DONE: &str = "There is nothing more for you to do.";
const SEND_AGAIN: &str = "Nothing in it has been used. Please correct it, and send the whole file again.";

pub struct Headline {
    /// The outcome whose colour it has.
    pub tone: Outcome,
    pub sentence: String,
    pub advice: String,
}

impl Headline {
    pub fn of(report: &Report) -> Self {
        let name = printable(&report.file.name);
        let (total, invalid) = (report.records.total, report.records.invalid);
        let headline = |tone, sentence, advice: &str| Self { tone, sentence, advice: advice.to_owned() };
        let Some(delivery) = &report.delivery else {
            let (tone, result) = match report.status {
                Status::Valid => (Outcome::Accepted, "has no problems".to_owned()),
                Status::Invalid => (Outcome::Quarantined, format!("has {}", so_many(report.finding_count, "problem"))),
                Status::Error => (Outcome::Quarantined, "could not be read".to_owned()),
            };
            return headline(
                tone,
                format!("{name} {result}."),
                "This was only a check. The file has not been delivered.",
            );
        };
        match delivery.outcome {
            tone @ (Outcome::Accepted | Outcome::Partial) if delivery.rows_only => headline(
                tone,
                format!(
                    "We checked again the {} that we had left out of {name}, and accepted {}.",
                    so_many(total, "row"),
                    grouped(total - invalid)
                ),
                if invalid == 0 { ALL_DONE } else { "Please correct the rest, and send them in a new file." },
            ),
            tone @ Outcome::Accepted if delivery.released.is_some() => {
                headline(tone, format!("We accepted {name} as an exception."), "You need not send it again.")
            }
            tone @ Outcome::Accepted => {
                let records = if total > 0 { format!(", with {}", so_many(total, "record")) } else { String::new() };
                headline(tone, format!("We accepted {name}{records}."), ALL_DONE)
            }
            tone @ Outcome::Partial => headline(
                tone,
                format!("We accepted {} of the {} in {name}.", grouped(total - invalid), so_many(total, "row")),
                &format!(
                    "Please correct the {} that we left out, and send a new file without the others.",
                    so_many(invalid, "row")
                ),
            ),
            tone @ Outcome::Quarantined => {
                let (cause, advice) = refusal(delivery.reason.unwrap_or(Reason::Invalid), report);
                headline(tone, format!("We could not accept {name}, because {cause}."), advice)
            }
        }
    }
}

/// The words that follow "because", and the advice.
fn refusal(reason: Reason, report: &Report) -> (String, &'static str) {
    let (cause, advice) = match reason {
        Reason::Invalid | Reason::Refused => {
            return (format!("it has {}", so_many(report.finding_count, "problem")), SEND_AGAIN);
        }
        Reason::Unreadable => ("we could not read it", SEND_AGAIN),
        Reason::Duplicate => {
            ("we have accepted the same file before", "If you meant to send new data, please check your export.")
        }
        Reason::Checksum => ("it does not match its checksum", "Please send the file and its checksum again."),
        Reason::Unrouted => ("we expect no file of that name", "Please send it again under the agreed name."),
        Reason::Oversized => ("it is too large", "Please send its data in smaller files."),
        Reason::Truncated => ("its upload seems to have broken off", "Please send the whole file again."),
        Reason::Signature => {
            ("its signature is not in order", "Please sign it with the agreed key, and send it again.")
        }
        Reason::Series => {
            ("its sequence number is not the one that is due", "Please check its number, and send it again.")
        }
        Reason::Volume => ("its size is unusual", "Please check your export. If the file is right, tell us."),
    };
    (cause.to_owned(), advice)
}
