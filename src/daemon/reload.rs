//! Loads the config and every profile again, all or nothing.

use std::sync::Arc;

use super::runner::RunnerHandle;
use super::service::Daemon;
use super::shared::run_blocking;
use super::{metrics_server, systemd};
use crate::config::{Config, Inbound, with_timeout};
use crate::handover;
use crate::telemetry::{self, Event};
use crate::web::Console;

impl Daemon {
    pub(super) async fn reload(&mut self) {
        systemd::reloading();
        match self.try_reload().await {
            Ok(()) => Event::DaemonReloaded { inbounds: self.runners.len() }.emit(),
            Err(cause) => Event::DaemonReloadFailed { cause: &cause }.emit(),
        }
        systemd::ready();
    }

    async fn try_reload(&mut self) -> Result<(), String> {
        let path = self.config.path.clone();
        let config = run_blocking(move || Config::load(&path)).await.map_err(|problems| problems.summary())?;
        if config.state_dir != self.config.state_dir || config.log.format != self.config.log.format {
            return Err("a change of state or log.format needs a restart".into());
        }
        let address_changed = config.metrics_address != self.config.metrics_address;
        let metrics_server = config
            .metrics_address
            .filter(|_| address_changed)
            .map(metrics_server::start)
            .transpose()
            .map_err(|error| error.to_string())?;
        let listen = |config: &Config| config.web.as_ref().map(|web| web.listen.clone());
        let console_moved = listen(&config) != listen(&self.config);
        let console = if console_moved { Console::start(&config).map_err(|error| error.to_string())? } else { None };

        // An inbound whose name or folders have changed counts as a new one, because its work folder may differ.
        let is_same = |a: &Inbound, b: &Inbound| a.name == b.name && a.paths == b.paths;
        let is_removed = |handle: &RunnerHandle| !config.inbounds.iter().any(|new| is_same(new, &handle.inbound));
        let (kept, new): (Vec<_>, Vec<_>) =
            config.inbounds.iter().cloned().partition(|new| self.runners.iter().any(|old| is_same(new, &old.inbound)));
        // There is no await between this test and the stop, so no runner can claim a file in between.
        if let Some(busy) = self.runners.iter().find(|handle| is_removed(handle) && handle.is_busy()) {
            return Err(format!(
                "the inbound {} has unfinished deliveries, which would be abandoned; see `intaked status`",
                busy.inbound.name
            ));
        }
        let stopping: Vec<_> = self
            .runners
            .extract_if(.., |handle| is_removed(handle))
            .map(|handle| (Arc::clone(&handle.inbound), handle.stop()))
            .collect();
        let mut removed = Vec::new();
        for (inbound, task) in stopping {
            let _ = task.await;
            removed.push(inbound);
        }

        let shared = self.shared.clone();
        let kept_inbounds = kept.clone();
        let opened = run_blocking(move || {
            // A timeout is ignored: a kept inbound whose mount hangs is running already, and reports that itself.
            kept_inbounds
                .into_iter()
                .try_for_each(|inbound| with_timeout(move || handover::make_folders(&inbound)).unwrap_or(Ok(())))?;
            shared.open_all(&new)
        });
        let filers = match opened.await {
            Ok(filers) => filers,
            Err(error) => {
                self.runners
                    .extend(removed.into_iter().map(|inbound| RunnerHandle::start(&self.shared, inbound, None)));
                return Err(error.to_string());
            }
        };
        for handle in &mut self.runners {
            if let Some(new) = kept.iter().find(|new| new.name == handle.inbound.name) {
                handle.configure(Arc::clone(new));
            }
        }
        self.runners.extend(
            filers.into_iter().map(|(inbound, opened)| RunnerHandle::start(&self.shared, inbound, Some(opened))),
        );
        if address_changed {
            self.metrics_server = metrics_server;
        }
        match &self.console {
            Some(console) if !console_moved => console.configure(&config),
            _ => self.console = console,
        }
        telemetry::set_level(config.log.level);
        self.config = config;
        Ok(())
    }
}
