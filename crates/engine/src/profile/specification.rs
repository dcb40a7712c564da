//! A profile in plain words, to be given to the sender.

/// What a file must look like.
#[derive(Clone, Debug, Default)]
pub struct Specification {
    /// The profile's `description`.
    pub description: Option<String>,
    /// Sentences about the file as a whole.
    pub rules: Vec<String>,
    /// One for each type of record.
    pub records: Vec<RecordSpecification>,
    /// In a set, each member's glob and specification.
    pub members: Vec<(String, Specification)>,
}

/// What a record must look like.
#[derive(Clone, Debug, Default)]
pub struct RecordSpecification {
    /// Empty if there is one type of record only.
    pub name: String,
    /// The record type's `description`.
    pub description: Option<String>,
    /// The columns of a table, or the properties in JSON.
    pub columns: Vec<ColumnSpecification>,
    /// Sentences about the record as a whole.
    pub rules: Vec<String>,
}

/// What a value must look like.
#[derive(Clone, Debug, Default)]
pub struct ColumnSpecification {
    /// The column's name, or the property's path.
    pub name: String,
    /// The field's number, or its first and last position. Empty where order doesn't matter.
    pub position: String,
    /// Whether it needs a value.
    pub is_required: bool,
    /// What a good value is.
    pub expected: String,
    /// The column's `description`.
    pub description: Option<String>,
}
