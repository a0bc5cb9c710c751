use std::{fmt::Display, time::Duration};

use serde::{Deserialize, Serialize};

/// What a registry says may be anything, so a message is cut off here.
const MAX_MESSAGE_CHARACTERS: usize = 1000;

/// The cause and, on a further line, the remedy. It never holds a credential.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    /// The registry is down, overloaded or faulty, so that asking again soon may help.
    pub is_transient: bool,
    /// How long the registry has asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        let message = message.to_string().replace('\0', "");
        let message = message.chars().take(MAX_MESSAGE_CHARACTERS).collect();
        Self { message, is_transient: false, retry_after: None }
    }

    pub fn transient(message: impl Display) -> Self {
        Self { is_transient: true, ..Self::new(message) }
    }
}
