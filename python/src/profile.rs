//! A compiled profile that can be pickled, with every file that it names.

use std::collections::BTreeMap;
use std::path::PathBuf;

use intaked_engine::{Problems, ProfileSource};
use pyo3::create_exception;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

create_exception!(intaked, ProfileError, PyValueError, "The profile cannot be loaded, or cannot do what was asked.");

type Bundle = (PathBuf, Option<PathBuf>, BTreeMap<PathBuf, Vec<u8>>);

/// A profile, a JSON Schema or a pipeline config. Pickling it takes along its lookups and schemas.
#[pyclass(frozen, module = "intaked")]
pub struct Profile {
    source: ProfileSource,
    pub compiled: intaked_engine::Profile,
}

#[pymethods]
impl Profile {
    #[new]
    #[pyo3(signature = (path, metadata = None))]
    fn new(py: Python<'_>, path: PathBuf, metadata: Option<PathBuf>) -> PyResult<Self> {
        py.detach(|| intaked_engine::Profile::bundle(&path, metadata.as_deref()).and_then(Self::compile)).map_err(raise)
    }

    #[staticmethod]
    fn _from_bundle(py: Python<'_>, bundle: Bundle) -> PyResult<Self> {
        let (path, metadata, files) = bundle;
        py.detach(|| Self::compile(ProfileSource { path, metadata, files })).map_err(raise)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (Bundle,))> {
        let ProfileSource { path, metadata, files } = self.source.clone();
        Ok((py.get_type::<Self>().getattr("_from_bundle")?, ((path, metadata, files),)))
    }
}

impl Profile {
    fn compile(source: ProfileSource) -> Result<Self, Problems> {
        Ok(Self { compiled: intaked_engine::Profile::from_source(source.clone())?, source })
    }
}

fn raise(problems: Problems) -> PyErr {
    ProfileError::new_err(problems.to_string())
}
