//! The task that runs one inbound. It starts each piece of slow work as a job, and sleeps until a job
//! ends, a file-system event comes or a timer is due. Each part below owns its own state.

mod context;
mod event_loop;
mod filing;
mod handle;
mod review;
mod scanning;
mod schedule;
mod upkeep;

pub use self::handle::RunnerHandle;
