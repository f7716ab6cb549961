//! The errors of guards, controllers and actions. An error's class decides what happens next, and never its words.

/// A guard or a parser says no. The words are for whoever asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl Refusal {
    pub fn new(why: impl Into<String>) -> Self {
        Self(why.into())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Trying again would not help.
    #[error("{0}")]
    Refused(String),
    /// The cluster did not answer, or someone else wrote first. Another try may succeed.
    #[error("{0}")]
    Transient(String),
}

impl From<Refusal> for Error {
    fn from(Refusal(why): Refusal) -> Self {
        Self::Refused(why)
    }
}
