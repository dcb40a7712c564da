//! Checks for configured folders that coincide or are nested.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::loader::{Loader, resolved};
use super::spec::ConfigSpec;
use super::{Config, Inbound, Paths};
use crate::timeout::with_timeout;

impl Loader<'_> {
    /// Refuses a layout in which the daemon's own files could be taken for deliveries, or be reached by a partner.
    pub fn check_folders(&mut self, spec: &ConfigSpec, config: &Config) {
        let mut real_paths = HashMap::new();
        for inbound in config.inbounds.iter().cloned() {
            let resolve = move || inbound.paths.all().map(|path| (path.to_owned(), resolved(path))).collect::<Vec<_>>();
            real_paths.extend(with_timeout(resolve).unwrap_or_default());
        }
        real_paths.insert(config.state_dir.clone(), resolved(&config.state_dir));
        let real_path = |path: &PathBuf| real_paths.get(path).unwrap_or(path).clone();
        let mut watched: HashMap<PathBuf, &Inbound> = HashMap::new();
        let mut names = HashSet::new();
        let mut work_folders = HashSet::new();
        for (spec, inbound) in spec.inbound.iter().zip(&config.inbounds) {
            self.refuse_if(!names.insert(&inbound.name), &spec.name, "another inbound has this name");
            self.refuse_if(
                watched.insert(real_path(&inbound.paths.inbound), inbound).is_some(),
                &spec.path,
                "another inbound has this path",
            );
        }
        let enclosing_inbound = |path: &Path| path.ancestors().find_map(|folder| watched.get(folder));
        let lies_within = |inbound: &Inbound| {
            format!("this lies within the path of the inbound '{}', where partners drop files", inbound.name)
        };
        if let Some(inbound) = enclosing_inbound(&real_path(&config.state_dir)) {
            self.refuse(
                spec.state.as_ref().unwrap_or(&spec.inbound[0].path),
                &format!("the state: {}", lies_within(inbound)),
            );
        }
        let kept_folders = config.inbounds.iter().flat_map(|inbound| {
            let Paths { accepted, quarantine, originals, work, .. } = &inbound.paths;
            [accepted, quarantine].into_iter().chain(originals).chain(work).map(|path| (real_path(path), &inbound.name))
        });
        let owners: HashMap<_, _> = kept_folders.collect();
        // Hosts tell by their paths which inbounds share a destination.
        let mut first_paths = HashMap::new();
        for spec in spec.inbound.iter().filter(|_| config.cluster.is_some()) {
            for setting in [&spec.accepted, &spec.quarantine].into_iter().chain(&spec.originals).chain(&spec.receipts) {
                let path = self.path(setting);
                let is_alias = *first_paths.entry(real_path(&path)).or_insert(path.clone()) != path;
                self.refuse_if(
                    is_alias,
                    setting,
                    "another inbound has this folder under another path; write the same path",
                );
            }
        }
        for spec in &spec.inbound {
            if let Some(receipts) = &spec.receipts
                && let Some(owner) =
                    owners.get(&real_path(&self.path(receipts))).filter(|owner| **owner != spec.name.get_ref())
            {
                self.refuse(
                    receipts,
                    &format!("the inbound '{owner}' keeps deliveries here, and partners read receipts"),
                );
            }
            let mut own_folders = Vec::new();
            for setting in [
                Some(&spec.accepted),
                Some(&spec.quarantine),
                spec.originals.as_ref(),
                spec.receipts.as_ref(),
                spec.work.as_ref(),
            ]
            .into_iter()
            .flatten()
            {
                let path = real_path(&self.path(setting));
                let is_work = spec.work.as_ref().is_some_and(|work| work.span() == setting.span());
                // Scans skip hidden folders, so a hidden work folder may lie inside an inbound.
                let is_hidden_work =
                    is_work && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                if let Some(inbound) = enclosing_inbound(&path).filter(|_| !is_hidden_work) {
                    self.refuse(setting, &lies_within(inbound));
                }
                self.refuse_if(
                    own_folders.contains(&path),
                    setting,
                    "accepted, quarantine, originals, receipts and work must be different folders",
                );
                self.refuse_if(
                    is_work && !work_folders.insert(path.clone()),
                    setting,
                    "another inbound has this work folder",
                );
                own_folders.push(path);
            }
            let path = real_path(&self.path(&spec.path));
            if let Some(outer) =
                path.ancestors().skip(1).filter_map(|folder| watched.get(folder)).find(|outer| outer.recursive)
            {
                self.refuse(&spec.path, &format!("{}, and that is recursive", lies_within(outer)));
            }
        }
    }
}
