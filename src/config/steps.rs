//! Loads `pgp`, `prepare` and `verify`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use toml::Spanned;

use super::loader::{Loader, normalized};
use super::spec::{CommandSpec, OneOrMore, PgpSpec};
use crate::steps::{KeyFiles, Pgp, StepCommand, Steps};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);

impl Loader<'_> {
    /// A step that a route states replaces the `inherited` one of its inbound.
    pub fn steps(
        &mut self,
        pgp: &Option<Spanned<PgpSpec>>,
        prepare: &Option<CommandSpec>,
        verify: &Option<CommandSpec>,
        inherited: Steps,
    ) -> Steps {
        Steps {
            pgp: pgp.as_ref().map(|spec| self.pgp(spec)).or(inherited.pgp),
            prepare: prepare.as_ref().and_then(|spec| self.command(spec)).or(inherited.prepare),
            verify: verify.as_ref().and_then(|spec| self.command(spec)).or(inherited.verify),
        }
    }

    fn pgp(&mut self, setting: &Spanned<PgpSpec>) -> Arc<Pgp> {
        let spec = setting.get_ref();
        let absolute = |path: &PathBuf| normalized(&self.folder.join(path));
        let all = |paths: &Option<OneOrMore>| match paths {
            None => Vec::new(),
            Some(OneOrMore::One(path)) => vec![absolute(path)],
            Some(OneOrMore::More(paths)) => paths.iter().map(absolute).collect(),
        };
        let files = KeyFiles {
            secret: all(&spec.key),
            passphrase: spec.passphrase_file.as_ref().map(absolute),
            signers: all(&spec.signed_by),
        };
        let has_empty_list =
            spec.key.is_some() && files.secret.is_empty() || spec.signed_by.is_some() && files.signers.is_empty();
        self.refuse_if(has_empty_list, setting, "a list of keys cannot be empty");
        self.refuse_if(spec.key.is_none() && spec.signed_by.is_none(), setting, "pgp needs a key, signed_by, or both");
        self.refuse_if(spec.key.is_none() && files.passphrase.is_some(), setting, "passphrase_file goes with a key");
        for path in files.secret.iter().chain(&files.passphrase).chain(&files.signers) {
            if let (Err(error), true) = (path.metadata(), self.with_profiles) {
                self.refuse(setting, &format!("cannot read {}: {error}", path.display()));
            }
        }
        Arc::new(Pgp::new(files, spec.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0)))
    }

    fn command(&mut self, spec: &CommandSpec) -> Option<StepCommand> {
        if let Some(codes) = &spec.refuse {
            self.refuse_if(codes.get_ref().contains(&0), codes, "the exit code 0 cannot refuse a file");
        }
        self.refuse_if(spec.run.get_ref().is_empty(), &spec.run, "a command needs a program");
        let (program, arguments) = spec.run.get_ref().split_first()?;
        Some(StepCommand {
            program: if program.contains('/') { self.folder.join(program) } else { program.into() },
            arguments: arguments.to_vec(),
            working_dir: self.folder.clone(),
            refuse: spec
                .refuse
                .as_ref()
                .map_or(vec![1], |codes| codes.get_ref().iter().map(|&code| code.into()).collect()),
            timeout: spec.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
        })
    }
}
