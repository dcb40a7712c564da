//! The native half of the Python package. It passes files to the engine and results back, and decides nothing.

mod file;
mod pass;
mod profile;
mod rows;
mod task;

use pyo3::prelude::*;

/// With the system's allocator, a fifth of `read` goes to the page faults of its arrays.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        pass::Pass,
        profile::{Profile, ProfileError},
        rows::Rows,
        task::ChangedError,
    };
}
