//! The hand-over under faults that are injected at its file-system steps.

mod crashes;
mod fixture;
mod takeovers;
