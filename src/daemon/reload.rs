//! Loads the config and every profile again, all or nothing.

use std::sync::Arc;

use super::runner::Handle;
use super::service::Daemon;
use super::shared::blocking;
use super::{http, systemd};
use crate::config::{Config, Inbound, with_timeout};
use crate::handover;
use crate::telemetry::{self, Event};

impl Daemon {
    pub(super) async fn reload(&mut self) {
        systemd::reloading();
        match self.try_reload().await {
            Ok(()) => Event::DaemonReloaded { inbounds: self.inbounds.len() }.emit(),
            Err(cause) => Event::DaemonReloadFailed { cause: &cause }.emit(),
        }
        systemd::ready();
    }

    async fn try_reload(&mut self) -> Result<(), String> {
        let path = self.config.path.clone();
        let config = blocking(move || Config::load(&path)).await.map_err(|problems| problems.summary())?;
        if config.state != self.config.state || config.log.format != self.config.log.format {
            return Err("a change of state or log.format needs a restart".into());
        }
        let moves_http = config.metrics != self.config.metrics;
        let http = config
            .metrics
            .filter(|_| moves_http)
            .map(http::Server::bind)
            .transpose()
            .map_err(|error| error.to_string())?;

        // An inbound with another name or other folders is a new one, as its work folder may differ.
        let is_same = |a: &Inbound, b: &Inbound| a.name == b.name && a.paths == b.paths;
        let goes = |handle: &Handle| !config.inbounds.iter().any(|new| is_same(new, &handle.inbound));
        let (kept, new): (Vec<_>, Vec<_>) =
            config.inbounds.iter().cloned().partition(|new| self.inbounds.iter().any(|old| is_same(new, &old.inbound)));
        // No await lies between this test and the stop, so none can take up work in between.
        if let Some(busy) = self.inbounds.iter().find(|handle| goes(handle) && handle.is_busy()) {
            return Err(format!(
                "the inbound {} has unfinished deliveries, which would be abandoned; see `intaked status`",
                busy.inbound.name
            ));
        }
        let going: Vec<_> = self
            .inbounds
            .extract_if(.., |handle| goes(handle))
            .map(|handle| (Arc::clone(&handle.inbound), handle.stop()))
            .collect();
        let mut gone = Vec::new();
        for (inbound, task) in going {
            let _ = task.await;
            gone.push(inbound);
        }

        let (shared, remade) = (self.shared.clone(), kept.clone());
        let opened = blocking(move || {
            // One whose mount hangs is in service already, and says so itself.
            remade
                .into_iter()
                .try_for_each(|inbound| with_timeout(move || handover::make_folders(&inbound)).unwrap_or(Ok(())))?;
            shared.open_all(&new)
        });
        let filers = match opened.await {
            Ok(filers) => filers,
            Err(error) => {
                self.inbounds.extend(gone.into_iter().map(|inbound| Handle::start(&self.shared, inbound, None)));
                return Err(error.to_string());
            }
        };
        for handle in &mut self.inbounds {
            if let Some(new) = kept.iter().find(|new| new.name == handle.inbound.name) {
                handle.configure(Arc::clone(new));
            }
        }
        self.inbounds
            .extend(filers.into_iter().map(|(inbound, opened)| Handle::start(&self.shared, inbound, Some(opened))));
        if moves_http {
            self.http = http;
        }
        telemetry::set_level(config.log.level);
        self.config = config;
        Ok(())
    }
}
