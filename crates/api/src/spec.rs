//! What the controller and the importer share in reading a Job's spec.

/// What is wrong with a spec that the schema let through.
#[derive(Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct SpecError {
    /// A path such as `spec.groups[0].ports`.
    pub field: String,
    pub problem: String,
}

impl SpecError {
    pub fn new(field: &str, problem: String) -> Self {
        Self { field: field.to_owned(), problem }
    }

    pub fn problem(&self) -> &str {
        &self.problem
    }
}

/// A port's name or a meta key, as it appears in variable names.
pub fn env_label(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
