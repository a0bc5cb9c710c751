use serde::{Deserialize, Serialize};

/// Why a load failed, and which part of the request is to blame.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub subject: Subject,
    /// Does not name the subject: the caller knows it by a better name.
    pub message: String,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    /// The object, or the chain, as a whole.
    Object,
    Program(String),
    Map(String),
    /// An index into [`crate::ChainLoad::members`].
    Member(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The same request will fail again.
    Refused,
    /// The machine was short of something; a retry may work.
    Passing,
    /// This kernel has no such function to trace.
    NoTarget,
}
