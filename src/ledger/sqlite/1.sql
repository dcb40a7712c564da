-- Times are milliseconds since 1970. Ids sort by time, so a span of time is a range of ids.

CREATE TABLE deliveries (
    id TEXT PRIMARY KEY,
    inbound TEXT NOT NULL,
    name TEXT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    size INTEGER NOT NULL,
    sha256 TEXT,
    records INTEGER NOT NULL,
    findings INTEGER NOT NULL,
    filed_at INTEGER NOT NULL,
    -- The delivery that a retry or release made of this one.
    retried_as TEXT
) STRICT, WITHOUT ROWID;
CREATE INDEX deliveries_by_inbound ON deliveries (inbound, id);
CREATE INDEX deliveries_by_name ON deliveries (name, inbound, id);
CREATE INDEX deliveries_by_hash ON deliveries (sha256, inbound, id);
CREATE INDEX deliveries_not_accepted ON deliveries (id, outcome, reason, inbound) WHERE outcome != 'accepted';

-- Apart, so that searching deliveries never reads past findings.
CREATE TABLE reports (id TEXT PRIMARY KEY, report TEXT NOT NULL) STRICT;

-- Hooks that have yet to succeed.
CREATE TABLE hooks (
    id TEXT PRIMARY KEY,
    inbound TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    due INTEGER NOT NULL DEFAULT 0,
    cause TEXT
) STRICT, WITHOUT ROWID;
CREATE INDEX hooks_by_due ON hooks (inbound, due, id);

-- Retries and releases on their way to whoever holds the inbound's lock.
CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    inbound TEXT NOT NULL,
    delivery TEXT NOT NULL,
    release TEXT,
    taken INTEGER NOT NULL DEFAULT 0,
    failure TEXT
) STRICT, WITHOUT ROWID;

-- Up to when each expectation has been judged, and its first deadline that is still unmet.
CREATE TABLE expectations (
    inbound TEXT NOT NULL,
    key TEXT NOT NULL,
    judged_until INTEGER NOT NULL,
    overdue_since INTEGER,
    PRIMARY KEY (inbound, key)
) STRICT, WITHOUT ROWID;

-- What only the daemon knows about unfiled files, for `status`.
CREATE TABLE notes (
    inbound TEXT NOT NULL,
    name TEXT NOT NULL,
    cause TEXT NOT NULL,
    stuck INTEGER NOT NULL,
    deferred INTEGER NOT NULL,
    PRIMARY KEY (inbound, name)
) STRICT, WITHOUT ROWID;
