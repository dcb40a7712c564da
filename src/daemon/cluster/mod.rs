//! This daemon as one of several hosts: it beats, takes inbounds over, and hands them on.
//!
//! Nothing here is needed for safety. If two hosts both think that they own an inbound, the fence in
//! `handover` stops the earlier one.

mod group;
mod heartbeat;
mod member;
mod placement;
mod tenure;

pub use self::member::Member;
