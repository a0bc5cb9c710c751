use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use bpfapp_object::choices;
use serde::{Deserialize, Serialize};

/// Where a value was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub file: Arc<Path>,
    /// Counts from 1; 0 stands for the whole file.
    pub line: usize,
}

impl Origin {
    /// A relative path starts at the file that set it.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.file.with_file_name("").join(path).components().collect()
    }

    pub fn fault(&self, message: impl fmt::Display) -> Fault {
        Fault::new(format!("{self}: {message}"))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.file.display()),
            line => write!(f, "{}:{line}", self.file.display()),
        }
    }
}

/// Why an application is not as declared: the place, the cause and, on a further line, the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub message: String,
    /// The cause may go away with no edit, so it is worth trying again.
    pub is_transient: bool,
    /// Nothing is wrong: something else has yet to arrive, and will say so.
    pub is_awaited: bool,
}

impl Fault {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_transient: false, is_awaited: false }
    }

    pub fn in_file(path: &Path, message: impl fmt::Display) -> Self {
        Self::new(format!("{}: {message}", path.display()))
    }

    /// Says where, unless nothing is wrong.
    #[must_use]
    pub fn at(self, origin: &Origin) -> Self {
        if self.is_awaited { self } else { Self { message: origin.fault(&self).message, ..self } }
    }

    #[must_use]
    pub fn awaited(self) -> Self {
        Self { is_awaited: true, ..self }
    }

    #[must_use]
    pub fn transient(self) -> Self {
        self.transient_if(true)
    }

    #[must_use]
    pub fn transient_if(self, is_transient: bool) -> Self {
        Self { is_transient, ..self }
    }
}
