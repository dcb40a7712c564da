//! A partner who sends under a few names again and again, a consumer who takes each file at once, and the census
//! that finds every delivery exactly once afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

/// Each inbound, and the inbound whose `accepted` it uses.
pub const INBOUNDS: [(&str, &str); 4] = [("a", "a"), ("a2", "a"), ("b", "b"), ("c", "c")];

pub fn config(share: &Path) -> String {
    let keys = "marker = '{name}.done'\nroute = [{ match = 'shop*', profile = 'orders.cleansing.json' }]\n";
    INBOUNDS.map(|(name, accepted)| super::inbound(share, name, accepted) + keys).join("[[inbound]]\n")
}

pub struct Load {
    share: PathBuf,
    /// The outcome that each file must have, by its hash. No two files are the same.
    sent: BTreeMap<String, &'static str>,
}

impl Load {
    pub fn new(share: &Path) -> Self {
        for (name, accepted) in INBOUNDS {
            for folder in [format!("{name}/in"), format!("{accepted}/accepted"), "taken".to_owned()] {
                fs::create_dir_all(share.join(folder)).unwrap();
            }
        }
        Self { share: share.to_owned(), sent: BTreeMap::new() }
    }

    pub fn count(&self) -> usize {
        self.sent.len()
    }

    pub fn send(&mut self, inbound: &str, files: usize, random: &mut fastrand::Rng) {
        let (folder, mut markers) = (self.share.join(inbound).join("in"), Vec::new());
        for _ in 0..files {
            let id = self.sent.len();
            let (stem, bytes, outcome) = match random.u8(..5) {
                0 => ("bad", bad_csv(id), "quarantined"),
                1 => (
                    "shop",
                    format!("order;customer;day;net;shipping\na-{id};x;;1;\nb-1;y;;2;\n;z{id};;3;\n"),
                    "partial",
                ),
                _ => ("good", good_csv(id) + &"DEL-0;1;a@example.org\n".repeat(random.usize(..300)), "accepted"),
            };
            let file = folder.join(format!("{stem}{}.csv", random.u8(..20)));
            let marker = file.with_extension("csv.done");
            if !file.exists() && !marker.exists() {
                fs::write(file, &bytes).unwrap();
                self.sent.insert(sha256(bytes), outcome);
                markers.push(marker);
            }
        }
        markers.iter().for_each(|marker| fs::write(marker, "").unwrap());
    }

    /// The files in the inbound's work folders.
    pub fn in_flight(&self, inbound: &str) -> usize {
        files_under(&self.share.join(format!("{inbound}/quarantine/.intaked-work-{inbound}"))).len()
    }

    pub fn is_waiting(&self, inbound: &str) -> bool {
        self.share.join(inbound).join("in").read_dir().unwrap().next().is_some()
    }

    /// The highest epoch that has a work folder.
    pub fn epoch(&self, inbound: &str) -> u64 {
        let folders =
            self.share.join(format!("{inbound}/quarantine/.intaked-work-{inbound}")).read_dir().into_iter().flatten();
        folders.flatten().filter_map(|folder| folder.file_name().to_str()?.parse().ok()).max().unwrap_or(0)
    }

    /// Every delivery has one report, one event id and one row in the ledger, and its bytes lie in one place.
    /// Nothing else is on the share.
    pub fn assert_filed_once(&self, hosts: &[Site]) {
        let is_data = |path: &PathBuf| !path.to_string_lossy().contains("staging/id-");
        let (reports, others): (Vec<_>, Vec<_>) = files_under(&self.share)
            .into_iter()
            .filter(is_data)
            .partition(|path| path.to_string_lossy().ends_with(".report.json"));
        let (rejected, files): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|path| path.to_string_lossy().ends_with(".rejected.jsonl"));
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let (mut outcomes, mut expected, mut ids) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
        for report in reports.iter().map(read_json) {
            let hash = text(&report["file"]["sha256"]);
            assert_eq!(
                outcomes.insert(hash.clone(), text(&report["delivery"]["outcome"])),
                None,
                "filed twice: {report}"
            );
            ids.insert((hash.clone(), text(&report["delivery"]["id"])));
            expected.extend([hash].into_iter().chain(report.get("output").map(|output| text(&output["sha256"]))));
        }
        let wrong: Vec<_> = self
            .sent
            .iter()
            .filter(|(hash, outcome)| outcomes.get(*hash).is_none_or(|found| found != *outcome))
            .collect();
        assert!(wrong.is_empty() && outcomes.len() == self.sent.len(), "lost or misjudged: {wrong:?}");
        for path in files {
            assert!(expected.remove(&sha256(fs::read(&path).unwrap())), "{path:?} is there twice, or should not be");
        }
        assert!(expected.is_empty(), "lost or overwritten: {expected:?}");
        assert_eq!(rejected.len(), self.sent.values().filter(|outcome| **outcome == "partial").count());

        let events = hosts.iter().flat_map(|host| host.events("delivery.")).filter(|event| event["report"].is_string());
        assert!(events.map(|event| (text(&event["sha256"]), text(&event["delivery"]))).collect::<BTreeSet<_>>() == ids);
        let history = hosts[0].run(&["history", "--json", "-n", "1000000"]).json();
        assert!(
            history
                .as_array()
                .unwrap()
                .iter()
                .map(|row| (text(&row["sha256"]), text(&row["id"])))
                .collect::<BTreeSet<_>>()
                == ids
        );
    }
}

/// Takes every file that is in an `accepted`. Each must have its own report beside it.
pub fn consume(share: &Path) {
    for name in INBOUNDS.iter().filter(|(name, accepted)| name == accepted).map(|(name, _)| name) {
        let paths = share.join(name).join("accepted").read_dir().unwrap().flatten().map(|entry| entry.path());
        for path in paths.filter(|path| path.extension() == Some("csv".as_ref())) {
            let report = read_json(path.with_extension("csv.report.json"));
            let taken = share.join("taken").join(ulid::Ulid::generate().to_string());
            fs::rename(&path, &taken).unwrap();
            assert_eq!(
                report.get("output").unwrap_or(&report["file"])["sha256"],
                sha256(fs::read(taken).unwrap()),
                "{path:?}"
            );
        }
    }
}
