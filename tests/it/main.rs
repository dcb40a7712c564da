//! Tests of the real binary, on real folders. They are one crate, so that they link once.
//!
//! Those that need root, a server or public data are ignored by default; `.ci/run` runs them.

mod support;

mod architecture;
mod batch;
mod bounds;
mod browser;
mod cleansing;
mod cluster;
mod columns;
mod commands;
mod console;
mod console_access;
mod corpus;
mod corpus_formats;
mod crashes;
mod damage;
mod deadlines;
mod docs;
mod drafts;
mod edi;
mod faults;
mod filing;
mod footers;
mod headers;
mod hooks;
mod infer;
mod json;
mod ledger;
mod limits;
mod mainframe;
mod masking;
mod model;
mod monitoring;
mod operator;
mod pgp;
mod profiles;
mod properties;
mod readiness;
mod reading;
mod receipts;
mod replay;
mod retries;
mod senders;
mod series;
mod sets;
mod shares;
mod sheets;
mod sql;
mod steps;
mod totals;
mod truncation;
mod typed_output;
mod values;
mod workbooks;
