-- Deliveries are ordered by a sequence, as the clock that their ids come from can be set back.

CREATE TABLE deliveries_2 (
    sequence INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    inbound TEXT NOT NULL,
    name TEXT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    size INTEGER NOT NULL,
    sha256 TEXT,
    records INTEGER NOT NULL,
    findings INTEGER NOT NULL,
    -- When the upload ended, when it was claimed, and when its outcome was decided.
    arrived_at INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    filed_at INTEGER NOT NULL,
    -- It is a retry of another delivery's rejected rows, and no file that the partner sent.
    rows_only INTEGER NOT NULL DEFAULT 0,
    -- The delivery that a retry or release made of this one.
    retried_as TEXT,
    -- The hash of what the file unpacks or decrypts to, where that is not the file itself.
    data_sha256 TEXT
) STRICT;

-- Reports have always been inserted in the order of filing.
INSERT INTO deliveries_2
SELECT NULL, id, inbound, name, outcome, reason, size, sha256, records, findings,
       received_at, received_at, filed_at, false, retried_as, NULL
FROM (
    SELECT deliveries.*, reports.rowid AS position,
           coalesce(CAST(round(unixepoch(report ->> '$.delivery.receivedAt', 'subsec') * 1000) AS INTEGER), filed_at)
               AS received_at
    FROM deliveries LEFT JOIN reports USING (id)
)
ORDER BY position, id;

DROP TABLE deliveries;
ALTER TABLE deliveries_2 RENAME TO deliveries;
CREATE INDEX deliveries_by_inbound ON deliveries (inbound);
CREATE INDEX deliveries_by_time ON deliveries (received_at, inbound);
CREATE INDEX deliveries_by_name ON deliveries (name COLLATE NOCASE, inbound);
CREATE INDEX deliveries_by_hash ON deliveries (sha256, inbound);
CREATE INDEX deliveries_by_data ON deliveries (data_sha256, inbound) WHERE data_sha256 IS NOT NULL;
CREATE INDEX deliveries_not_accepted ON deliveries (sequence, outcome, reason, inbound) WHERE outcome != 'accepted';

-- `due` is now on the monotonic clock of the daemon that serves the inbound, which resets it as it starts.
ALTER TABLE hooks ADD COLUMN sequence INTEGER NOT NULL DEFAULT 0;
UPDATE hooks SET due = 0, sequence = coalesce((SELECT sequence FROM deliveries WHERE deliveries.id = hooks.id), 0);
-- The hook of a missed deadline has an id of its own and the sequence -1, and these say what was missed.
ALTER TABLE hooks ADD COLUMN expected TEXT;
ALTER TABLE hooks ADD COLUMN deadline INTEGER;
DROP INDEX hooks_by_due;
CREATE INDEX hooks_by_due ON hooks (inbound, due, sequence);
CREATE INDEX hooks_by_sequence ON hooks (inbound, sequence);

-- Hooks that an operator has given up.
CREATE TABLE dropped_hooks (
    id TEXT PRIMARY KEY,
    inbound TEXT NOT NULL,
    dropped_by TEXT NOT NULL,
    reason TEXT NOT NULL,
    dropped_at INTEGER NOT NULL,
    expected TEXT,
    deadline INTEGER,
    is_logged INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- Filed deliveries whose event the log could not take.
CREATE TABLE unlogged (id TEXT PRIMARY KEY, inbound TEXT NOT NULL) STRICT;

-- How many accepted files in a row had a final line end.
CREATE TABLE line_ends (
    inbound TEXT NOT NULL,
    profile TEXT NOT NULL,
    streak INTEGER NOT NULL,
    PRIMARY KEY (inbound, profile)
) STRICT, WITHOUT ROWID;

-- The accepted deliveries of each series. The last that has a number says where the series stands.
CREATE TABLE series (
    inbound TEXT NOT NULL,
    glob TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    number INTEGER,
    records INTEGER NOT NULL,
    resumes_at INTEGER,
    went_back_at INTEGER,
    PRIMARY KEY (inbound, glob, sequence)
) STRICT, WITHOUT ROWID;

-- The bad rows that receipts and the console show.
CREATE TABLE excerpts (id TEXT PRIMARY KEY, excerpt TEXT NOT NULL) STRICT;

-- The hooks that have succeeded.
CREATE TABLE finished_hooks (id TEXT PRIMARY KEY, attempts INTEGER NOT NULL, finished_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The deliveries of each local day, so that neither a chart nor a search by day reads them all.
CREATE TABLE daily_counts (
    day TEXT NOT NULL,
    inbound TEXT NOT NULL,
    outcome TEXT NOT NULL,
    deliveries INTEGER NOT NULL,
    first_sequence INTEGER NOT NULL,
    last_sequence INTEGER NOT NULL,
    PRIMARY KEY (day, inbound, outcome)
) STRICT, WITHOUT ROWID;
INSERT INTO daily_counts
SELECT date(filed_at / 1000, 'unixepoch', 'localtime'), inbound, outcome, count(*), min(sequence), max(sequence)
FROM deliveries GROUP BY 1, 2, 3;

-- The console's users. `inbounds` is a JSON array, which is empty for a user who sees all.
CREATE TABLE users (
    name TEXT PRIMARY KEY,
    role TEXT NOT NULL,
    inbounds TEXT NOT NULL,
    password_hash TEXT,
    secret TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Only the hash of a session's token is stored, so that a copy of the ledger lets nobody in.
CREATE TABLE sessions (token_sha256 TEXT PRIMARY KEY, user_name TEXT NOT NULL, expires_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The report of a retry of rejected rows that filed nothing.
ALTER TABLE requests ADD COLUMN report TEXT;

-- Deliveries up to this sequence number have met a deadline that they were claimed after.
ALTER TABLE expectations ADD COLUMN spent_through INTEGER NOT NULL DEFAULT 0;

-- Notes are in files of their own, as `status` needs them most while the ledger cannot be written.
DROP TABLE notes;
