//! A file for the engine to read: one on this machine, or any binary file object of Python's.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

pub struct InputFile {
    origin: Origin,
    /// `None` for a stream.
    pub size: Option<u64>,
    /// The first error. The engine keeps only its text, and the caller is to get the exception itself.
    pub error: Option<PyErr>,
}

enum Origin {
    Local(File),
    /// The file starts where the object stood when we got it.
    Object {
        object: Py<PyAny>,
        start: u64,
    },
}

impl InputFile {
    pub fn open(source: &Bound<'_, PyAny>) -> PyResult<Self> {
        if !source.hasattr("read")? {
            let path: PathBuf = source.extract()?;
            let file = source.py().detach(|| File::open(&path)).map_err(|error| as_open_would(&error, &path))?;
            let size = Some(file.metadata()?).filter(|facts| facts.is_file()).map(|facts| facts.len());
            return Ok(Self { origin: Origin::Local(file), size, error: None });
        }
        let is_seekable = source.hasattr("seekable")? && source.call_method0("seekable")?.is_truthy()?;
        let start = if is_seekable { source.call_method0("tell")?.extract()? } else { 0 };
        let mut file =
            Self { origin: Origin::Object { object: source.clone().unbind(), start }, size: None, error: None };
        if is_seekable {
            let measured = file.seek(SeekFrom::End(0)).and_then(|size| file.rewind().map(|()| size));
            file.size = Some(measured.map_err(|error| file.error.take().unwrap_or(error.into()))?);
        }
        Ok(file)
    }

    fn remember<T>(&mut self, result: PyResult<T>) -> io::Result<T> {
        result.map_err(|error| {
            self.error.get_or_insert(error);
            io::Error::other("the file cannot be read")
        })
    }
}

/// The exception that Python's `open` raises, with `errno` and `filename`.
fn as_open_would(error: &io::Error, path: &Path) -> PyErr {
    let text = error.to_string().split(" (os error").next().unwrap_or_default().to_owned();
    PyOSError::new_err((error.raw_os_error(), text, path.as_os_str().to_owned()))
}

impl Read for InputFile {
    fn read(&mut self, mut out: &mut [u8]) -> io::Result<usize> {
        let result = match &mut self.origin {
            Origin::Local(file) => match file.read(out) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => return Err(error),
                result => result.map_err(PyErr::from),
            },
            Origin::Object { object, .. } => Python::attach(|py| {
                let bytes = object.bind(py).call_method1("read", (out.len(),))?.cast_into::<PyBytes>()?;
                io::Write::write_all(&mut out, bytes.as_bytes())?;
                Ok(bytes.as_bytes().len())
            }),
        };
        self.remember(result)
    }
}

impl Seek for InputFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let result = match &mut self.origin {
            Origin::Local(file) => file.seek(to).map_err(PyErr::from),
            Origin::Object { object, start } => Python::attach(|py| {
                let (offset, whence) = match to {
                    SeekFrom::Start(offset) => (i128::from(offset) + i128::from(*start), 0),
                    SeekFrom::Current(offset) => (offset.into(), 1),
                    SeekFrom::End(offset) => (offset.into(), 2),
                };
                object.call_method1(py, "seek", (offset, whence))?;
                Ok(object.call_method0(py, "tell")?.extract::<u64>(py)?.saturating_sub(*start))
            }),
        };
        self.remember(result)
    }
}
