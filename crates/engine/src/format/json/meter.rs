//! Bounds the work and memory that validating one JSON document may take.
//!
//! The jsonschema crate collects every error before it returns one, and cannot be interrupted.
//! But it sees the document only through our [`MeteredNode`](super::MeteredNode)s, which report to
//! a [`Meter`]. Once the meter has stopped, every array and object looks empty, so the crate
//! returns at once.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde_json::Value;

/// The memory that the errors of one document may take. That is enough for about 60,000.
const MAX_ERROR_BYTES: usize = 16 << 20;

/// The memory that an error takes besides its path.
const BYTES_PER_ERROR: usize = 256;

/// A pattern with look-around or a back-reference can take quadratic time, so it is tried only on
/// one string of up to this length in a document, or on shorter ones that take as long together.
const MAX_BACKTRACKING_BYTES: usize = 32 << 10;

/// Strings up to this length don't count towards [`MAX_BACKTRACKING_BYTES`].
const FREE_BACKTRACKING_BYTES: usize = 1 << 10;

/// What the bounds for a document depend on, besides its own size.
#[derive(Clone, Copy, Debug, Default)]
pub struct SchemaCost {
    /// The size of the schema, with the files that it refers to.
    pub bytes: usize,
    /// Whether one of its patterns needs the backtracking engine.
    pub backtracks: bool,
}

/// Why a [`Meter`] has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exceeded {
    /// The verdict is known, but not every error was collected.
    Errors,
    /// The schema visits the same values again and again.
    Steps,
    /// A pattern could not be tried to the end on the value at this offset.
    Backtracking(usize),
    /// The number at this offset is too large or too small to compute with.
    Exponent(usize),
}

pub struct Meter<'a> {
    text: &'a str,
    schema: SchemaCost,
    steps_left: Cell<usize>,
    exceeded: Cell<Option<Exceeded>>,
    error_bytes: Cell<usize>,
    /// The offsets of the long strings that have been charged for backtracking, and the sum of their squared lengths.
    backtracked: RefCell<(BTreeSet<usize>, usize)>,
    /// The number of errors on the value at each offset.
    errors_by_value: RefCell<BTreeMap<usize, usize>>,
    /// For each byte of the text, whether it is in a sensitive value. `None` until [`Meter::track_sensitive`]
    /// is called.
    sensitive: RefCell<Option<Vec<bool>>>,
}

impl<'a> Meter<'a> {
    pub fn new(text: &'a str, schema: SchemaCost) -> Self {
        Self {
            text,
            schema,
            // Far more than applying every part of the schema to every value takes.
            steps_left: Cell::new((text.len() + 256).saturating_mul(schema.bytes + 256)),
            exceeded: Cell::new(None),
            error_bytes: Cell::new(0),
            backtracked: RefCell::default(),
            errors_by_value: RefCell::default(),
            sensitive: RefCell::default(),
        }
    }

    pub fn exceeded(&self) -> Option<Exceeded> {
        self.exceeded.get()
    }

    pub fn stop(&self, cause: Exceeded) {
        self.exceeded.set(self.exceeded.get().or(Some(cause)));
        self.steps_left.set(0);
    }

    /// Counts one visit to a value. Returns whether validation may go on.
    #[inline]
    pub(super) fn step(&self) -> bool {
        match self.steps_left.get().checked_sub(1) {
            Some(left) => self.steps_left.set(left),
            None => self.stop(Exceeded::Steps),
        }
        self.steps_left.get() > 0 || self.exceeded.get().is_none()
    }

    /// Whether a pattern may be tried on this key.
    #[inline]
    pub(super) fn allows_key(&self, key: &str) -> bool {
        key.len() <= MAX_BACKTRACKING_BYTES || !self.schema.backtracks
    }

    pub(super) fn allows_backtracking(&self, offset: usize, bytes: usize) -> bool {
        let (charged, squares) = &mut *self.backtracked.borrow_mut();
        if bytes > FREE_BACKTRACKING_BYTES && charged.insert(offset) {
            *squares = squares.saturating_add(bytes.saturating_mul(bytes));
        }
        *squares <= MAX_BACKTRACKING_BYTES.pow(2)
    }

    /// The range of `value` in the document, or `None` if `value` is not a slice of the document.
    pub(super) fn span_of(&self, value: &[u8]) -> Option<Range<usize>> {
        let start = value.as_ptr().addr().checked_sub(self.text.as_ptr().addr())?;
        (start < self.text.len()).then_some(start..start + value.len())
    }

    /// Counts an error on the value at `span`, whose path has about `path_bytes`.
    pub(super) fn count_error(&self, span: Range<usize>, path_bytes: usize) -> ErrorSite {
        self.error_bytes.set(self.error_bytes.get() + BYTES_PER_ERROR + path_bytes);
        let mut errors_by_value = self.errors_by_value.borrow_mut();
        let errors = errors_by_value.entry(span.start).or_default();
        *errors += 1;
        // A recursive `anyOf` explains each level under every branch of the level above, which doubles the
        // errors with each level. Otherwise a value has fewer errors than its own and the schema's bytes
        // together.
        if self.error_bytes.get() > MAX_ERROR_BYTES || *errors > self.schema.bytes + span.len() {
            self.stop(Exceeded::Errors);
        }
        ErrorSite { span, is_after_stop: self.exceeded().is_some() }
    }

    /// Makes [`Meter::mark_sensitive`] record its spans from now on.
    pub fn track_sensitive(&self) {
        self.sensitive.replace(Some(Vec::new()));
    }

    pub(super) fn mark_sensitive(&self, span: Range<usize>) {
        if let Some(bytes) = &mut *self.sensitive.borrow_mut() {
            bytes.resize(self.text.len(), false);
            bytes[span].fill(true);
        }
    }

    pub fn is_sensitive(&self, offset: usize) -> bool {
        self.sensitive.borrow().as_ref().is_some_and(|bytes| bytes.get(offset) == Some(&true))
    }
}

/// What an error holds in place of a copy of its value, which may be most of the document.
#[derive(Clone, Debug)]
pub struct ErrorSite {
    pub span: Range<usize>,
    /// Whether the error was made after the meter had stopped. The first such error is real, because its rule
    /// had failed before the stop. Later ones may come from values that only look empty.
    pub is_after_stop: bool,
}

impl ErrorSite {
    /// A document has at most 1 GiB, so each end fits in 31 bits.
    pub(super) fn encode(&self) -> Value {
        (u64::from(self.is_after_stop) << 62 | (self.span.start as u64) << 31 | self.span.end as u64).into()
    }

    pub fn of(error: &jsonschema::ValidationError<'_>) -> Self {
        let bits = error.instance().as_u64().unwrap_or_default();
        let offset = |bits: u64| (bits & ((1 << 31) - 1)) as usize;
        Self { span: offset(bits >> 31)..offset(bits), is_after_stop: bits >> 62 == 1 }
    }
}
