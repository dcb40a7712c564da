//! The steps that an inbound takes before the profile: `pgp`, `prepare` and `verify`, in that order. Each is
//! another program. A step ends before the next begins, so nothing sees plaintext that has yet to be verified.

mod dry_run;
mod keyring;
mod pgp;
mod pgp_bounds;
mod pipeline;
mod process;
mod verdict;

pub use self::keyring::KeyFiles;
pub use self::pgp::Pgp;
pub use self::pipeline::{Context, StepCommand, Steps};
pub use self::process::{SYSTEMD_VARIABLES, StepFault};
pub use self::verdict::StepsResult;
