use std::fmt::Display;
use std::io;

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
    Transient,
    /// This kernel has no such function to trace, or no such type of program.
    NoTarget,
}

impl Cause {
    pub(crate) fn of(error: &io::Error) -> Self {
        use libc::{EAGAIN, EBUSY, EINTR, EMFILE, ENFILE, ENOMEM, ENOSPC};
        match error.raw_os_error() {
            Some(EAGAIN | EBUSY | EINTR | EMFILE | ENFILE | ENOMEM | ENOSPC) => Self::Transient,
            _ => Self::Refused,
        }
    }
}

impl Subject {
    pub(crate) fn refused(&self, message: impl Display) -> Error {
        Error { subject: self.clone(), message: message.to_string(), cause: Cause::Refused }
    }

    /// A failed system call; `action` completes "cannot ...".
    pub(crate) fn cannot(&self, action: impl Display, error: io::Error) -> Error {
        Error { cause: Cause::of(&error), ..self.refused(format_args!("cannot {action}: {error}")) }
    }

    pub(crate) fn no_target(&self, function: &str) -> Error {
        Error {
            cause: Cause::NoTarget,
            ..self.refused(format_args!(
                "this kernel has no \"{function}\" to attach to; \
                 check the name, or mark the link optional"
            ))
        }
    }
}
