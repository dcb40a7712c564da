//! Loads the config and every profile again, all or nothing.

use std::sync::Arc;

use super::runner::RunnerHandle;
use super::service::Daemon;
use super::shared::run_blocking;
use super::{metrics_server, systemd};
use crate::config::{Config, Inbound};
use crate::handover::{self, Entry};
use crate::telemetry::{self, Event};
use crate::timeout::with_timeout;
use crate::web::Console;

impl Daemon {
    pub(super) async fn reload(&mut self) {
        systemd::reloading();
        match self.try_reload().await {
            Ok(()) => Event::DaemonReloaded { inbounds: self.config.inbounds.len() }.emit(),
            Err(cause) => Event::DaemonReloadFailed { cause: &cause }.emit(),
        }
        systemd::ready();
    }

    async fn try_reload(&mut self) -> Result<(), String> {
        let path = self.config.path.clone();
        let config = run_blocking(move || Config::load(&path)).await.map_err(|problems| problems.summary())?;
        if (&config.state_dir, &config.cluster, config.log.format)
            != (&self.config.state_dir, &self.config.cluster, self.config.log.format)
        {
            return Err("a change of state, log.format, lease or a ledger key needs a restart".into());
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

        let busy_elsewhere = self.find_removed_with_entries(&config).await;
        // There is no await between this test and the stop, so no runner can claim a file in between.
        let busy = self.runners.iter().find(|handle| is_removed(&handle.inbound, &config) && handle.is_busy());
        if let Some(Inbound { name, .. }) = busy.map(|handle| &*handle.inbound).or(busy_elsewhere.as_deref()) {
            return Err(format!(
                "the inbound {name} has unfinished deliveries, which would be abandoned; see `intaked status`"
            ));
        }
        match &mut self.member {
            Some(member) => member.configure(&config.inbounds, &mut self.runners),
            None => self.replace_runners(&config).await?,
        }
        for handle in &mut self.runners {
            if let Some(new) = config.inbound(&handle.inbound.name).filter(|new| !Arc::ptr_eq(new, &handle.inbound)) {
                handle.configure(Arc::clone(new));
            }
        }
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

    /// On several hosts, another host may have claimed deliveries in an inbound that `config` no longer has.
    async fn find_removed_with_entries(&self, config: &Config) -> Option<Arc<Inbound>> {
        self.member.as_ref()?;
        let removed: Vec<_> = self.config.inbounds.iter().filter(|old| is_removed(old, config)).cloned().collect();
        let has_entries =
            |inbound: &_| Entry::unfinished_with_timeout(inbound).is_ok_and(|entries| !entries.is_empty());
        run_blocking(move || removed.into_iter().find(has_entries)).await
    }

    /// Stops the runners of the inbounds that `config` no longer has, and starts those of its new ones.
    async fn replace_runners(&mut self, config: &Config) -> Result<(), String> {
        let (kept, new): (Vec<_>, Vec<_>) =
            config.inbounds.iter().cloned().partition(|new| self.runners.iter().any(|old| new.is_same(&old.inbound)));
        let stopping: Vec<_> = self.runners.extract_if(.., |handle| is_removed(&handle.inbound, config)).collect();
        let removed: Vec<_> = stopping.iter().map(|handle| Arc::clone(&handle.inbound)).collect();
        RunnerHandle::stop_all(stopping).await;

        let shared = self.shared.clone();
        let opened = run_blocking(move || {
            // A timeout is ignored: a kept inbound whose mount hangs is running already, and reports that itself.
            kept.into_iter()
                .try_for_each(|inbound| with_timeout(move || handover::make_folders(&inbound)).unwrap_or(Ok(())))?;
            shared.open_all(&new)
        });
        match opened.await {
            Ok(filers) => {
                let start = |(inbound, opened)| RunnerHandle::start(&self.shared, inbound, Some(opened));
                self.runners.extend(filers.into_iter().map(start));
                Ok(())
            }
            Err(error) => {
                self.runners
                    .extend(removed.into_iter().map(|inbound| RunnerHandle::start(&self.shared, inbound, None)));
                Err(error.to_string())
            }
        }
    }
}

fn is_removed(old: &Inbound, config: &Config) -> bool {
    !config.inbounds.iter().any(|new| new.is_same(old))
}
