//! The hosts that share a ledger: their beats, and which inbounds each could serve.

use std::collections::BTreeMap;

use super::database::{Database, Statement};
use super::error::Result;
use super::postgres::Pool;
use super::store::{Backend, Ledger};
use super::value::Row;
use crate::config::Cluster;

/// How a host finds one inbound of its config.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offer {
    /// A hash of the inbound's settings and profiles.
    pub settings: String,
    /// Whether the host can serve the inbound. An owner that cannot has lost it.
    pub is_ready: bool,
    pub unavailable: Option<String>,
    pub backlog: u64,
    pub stuck: u64,
}

impl Offer {
    const COLUMNS: &str = "settings, is_ready, unavailable, backlog, stuck";

    fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            settings: row.take()?,
            is_ready: row.take()?,
            unavailable: row.take()?,
            backlog: row.take()?,
            stuck: row.take()?,
        })
    }
}

/// By the inbound's name.
pub type Offers = BTreeMap<String, Offer>;

#[derive(Clone, Debug, Default)]
pub struct Host {
    pub id: String,
    pub name: String,
    /// Whether it has run for a whole lease. A host that keeps crashing never has.
    pub is_steady: bool,
    pub offers: Offers,
}

impl Host {
    pub fn can_serve(&self, inbound: &str) -> bool {
        self.offers.get(inbound).is_some_and(|offer| offer.is_ready)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Ownership {
    pub epoch: u64,
    /// The id of the host that took it last, unless that host has given it up.
    pub host: Option<String>,
    /// The paths that some owner has had on network mounts.
    pub network_paths: Vec<String>,
}

/// By the inbound's name.
pub type Owners = BTreeMap<String, Ownership>;

fn read_owners(database: &dyn Database) -> Result<Owners> {
    let owners = database.rows("SELECT inbound, epoch, host, network_paths FROM owners", &[], |row| {
        Ok((row.take()?, Ownership { epoch: row.take()?, host: row.take()?, network_paths: row.take()? }))
    })?;
    Ok(owners.into_iter().collect())
}

/// The live hosts, and who owns what.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    pub hosts: Vec<Host>,
    pub owners: Owners,
}

impl Roster {
    /// `None` if the inbound is free to be taken.
    pub fn owner(&self, inbound: &str) -> Option<&Host> {
        let id = self.owners.get(inbound)?.host.as_ref()?;
        self.hosts.iter().find(|host| host.id == *id && host.can_serve(inbound))
    }

    /// The owners are read first. A host beats before it takes anything, so no new owner looks dead.
    fn read(database: &dyn Database) -> Result<Self> {
        let owners = read_owners(database)?;
        let sql = format!(
            "SELECT id, name, started_at < now() - lease, inbound, {} FROM live_hosts JOIN offers ON host = id ORDER BY id",
            Offer::COLUMNS
        );
        let read = |row: &mut Row| {
            let host = Host { id: row.take()?, name: row.take()?, is_steady: row.take()?, offers: Offers::new() };
            Ok((host, row.take()?, Offer::read(row)?))
        };
        let mut hosts = BTreeMap::new();
        for (host, inbound, offer) in database.rows(&sql, &[], read)? {
            hosts.entry(host.id.clone()).or_insert(host).offers.insert(inbound, offer);
        }
        Ok(Self { hosts: hosts.into_values().collect(), owners })
    }
}

/// What the live hosts say of one inbound.
#[derive(Debug, Default)]
pub struct Service {
    /// The owner's name. `None` if no host serves the inbound.
    pub host: Option<String>,
    /// The owner's offer, or else one that says why a host cannot serve the inbound.
    pub offer: Offer,
    /// Whether the hosts' configs differ for the inbound, or some lack it.
    pub configs_differ: bool,
}

impl Ledger {
    /// Like [`Self::verify`], and also reads who owns what. Only a shared ledger has owners.
    pub fn verify_and_read_owners(&self) -> Result<Owners> {
        let Backend::Postgres(pool) = &*self.backend else { return self.verify().map(|()| Owners::new()) };
        pool.verify()?.map_or(Ok(Owners::new()), |connection| read_owners(&connection))
    }

    /// `None` unless the ledger is shared.
    pub fn service(&self, inbound: &str) -> Result<Option<Service>> {
        if !self.is_shared() {
            return Ok(None);
        }
        let sql = format!(
            "SELECT CASE WHEN is_ready AND owners.host = id THEN name END AS owner, {}
             FROM offers JOIN live_hosts ON host = id LEFT JOIN owners USING (inbound)
             WHERE inbound = ? ORDER BY owner, unavailable LIMIT 1",
            Offer::COLUMNS
        );
        let (host, offer) =
            self.row(&sql, &[&inbound], |row| Ok((row.take()?, Offer::read(row)?)))?.unwrap_or_default();
        let sql = "SELECT count(DISTINCT coalesce(settings, '')) FROM live_hosts
                   LEFT JOIN offers ON host = id AND inbound = ? WHERE started_at < now() - lease";
        let configs_differ = self.count(sql, &[&inbound])? > 1;
        Ok(Some(Service { host, offer, configs_differ }))
    }
}

/// This host's beat. It has a connection of its own, so that no other work can delay it.
pub struct Heartbeat {
    pool: Pool,
    id: String,
    name: String,
    /// What the ledger is known to hold. `None` before the first beat, and after a failed one.
    published: Option<Offers>,
}

impl Heartbeat {
    pub fn new(cluster: &Cluster, id: String, name: String) -> Self {
        Self { pool: Pool::new(cluster.clone()).with_timeout(cluster.lease), id, name, published: None }
    }

    /// Renews this host's lease, publishes its offers, and reads the roster.
    pub fn beat(&mut self, offers: Offers) -> Result<Roster> {
        let published = self.published.take();
        let roster = self.pool.with_connection(|connection| {
            let database: &dyn Database = connection;
            database.transaction(|database| {
                let is_known = database.execute("UPDATE hosts SET beat_at = now() WHERE id = ?", &[&self.id])? == 1;
                let published = match published.filter(|_| is_known) {
                    Some(published) => published,
                    None => self.join(database).map(|()| Offers::new())?,
                };
                database.execute_all(&self.changes(&published, &offers))
            })?;
            Roster::read(database)
        })?;
        self.published = Some(offers);
        Ok(roster)
    }

    /// Enters this host anew, and forgets hosts that are long dead.
    fn join(&self, database: &dyn Database) -> Result<()> {
        let sql = "DELETE FROM hosts WHERE id IN (
                       SELECT id FROM hosts WHERE id = ? OR beat_at < now() - interval '1 day' FOR UPDATE SKIP LOCKED
                   )";
        database.execute(sql, &[&self.id])?;
        let sql = "INSERT INTO hosts (id, name, lease) VALUES (?, ?, CAST(? AS BIGINT) * interval '1 millisecond')";
        database.execute(sql, &[&self.id, &self.name, &(self.pool.cluster.lease.as_millis() as u64)]).map(drop)
    }

    fn changes(&self, old: &Offers, new: &Offers) -> Vec<Statement<'static>> {
        let outdated = old.iter().filter(|(inbound, offer)| new.get(*inbound) != Some(offer)).map(|(inbound, _)| {
            Statement::new("DELETE FROM offers WHERE host = ? AND inbound = ?", &[&self.id, inbound])
        });
        let changed = new.iter().filter(|(inbound, offer)| old.get(*inbound) != Some(offer)).map(|(inbound, offer)| {
            let Offer { settings, is_ready, unavailable, backlog, stuck } = offer;
            let sql = "INSERT INTO offers VALUES (?, ?, ?, ?, ?, ?, ?)";
            Statement::new(sql, &[&self.id, inbound, settings, is_ready, unavailable, backlog, stuck])
        });
        outdated.chain(changed).collect()
    }

    /// Frees all of this host's inbounds at once.
    pub fn leave(&self) -> Result<()> {
        let delete = |database: &dyn Database| database.execute("DELETE FROM hosts WHERE id = ?", &[&self.id]);
        self.pool.with_connection(|connection| delete(connection)).map(drop)
    }
}
