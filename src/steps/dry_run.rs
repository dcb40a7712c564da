//! The steps and the profile together, for a check that files nothing.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::atomic::AtomicBool;

use intaked_engine::report::{FileFacts, Report, escape};
use intaked_engine::{Checked, Job, Profile, Verdict};

use super::pipeline::{Context, Steps};

impl Steps {
    /// Checks `file` as the daemon would. The steps' results go to temporary files that have no name. With
    /// `is_released`, the steps go on wherever they can, and the verdict is the profile's.
    pub fn check(&self, profile: &Profile, mut file: &File, job: Job<'_>, is_released: bool) -> io::Result<Checked> {
        if self.is_empty() {
            return Ok(intaked_engine::check(profile, &mut file, job));
        }
        let never = AtomicBool::new(false);
        let (name, stop) = (job.name.unwrap_or_default(), job.cancel.unwrap_or(&never));
        let hides_values = job.hides_values;
        let create = &mut |_| tempfile::tempfile();
        let mut result = self.run(file, Context { max_size: job.max_size, stop, is_released, create })?;
        let mut checked = match &result.content {
            _ if !result.reaches_profile => Checked { report: Report::new(String::new(), 0), verdict: Verdict::Refuse },
            Some((content, _)) => intaked_engine::check(profile, &mut &*content, self.adapt(job, content)?),
            None => intaked_engine::check(profile, &mut file, job),
        };
        result.refusal.take_if(|_| is_released && result.reaches_profile);
        if hides_values {
            result.hide_messages();
        }
        result.add_to(&mut checked.report);
        file.rewind()?;
        let sha256 = Some(intaked_engine::hash(file, stop)?);
        checked.report.file = FileFacts { name: escape::name(name), size: file.metadata()?.len(), sha256 };
        checked.report.profile = checked.report.profile.or_else(|| profile.facts_for(self.content_path(name)));
        Ok(checked)
    }
}
