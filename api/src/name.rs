use std::{borrow::Borrow, fmt, ops::Deref, path::Path, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::Fault;

const MAX_LENGTH: usize = 64;

/// An application's name. It is safe in a path, a unit name and a log field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(Arc<str>);

impl Name {
    /// The application that `NAME.toml` declares.
    pub fn of_file(path: &Path) -> Result<Self, Fault> {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = file_name.strip_suffix(".toml").ok_or_else(|| {
            Fault::in_file(path, "a drop-in is named NAME.toml, after its application")
        })?;
        stem.parse().map_err(|cause| Fault::in_file(path, cause))
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let valid = (1..=MAX_LENGTH).contains(&text.len())
            && !text.starts_with(['.', '-'])
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.@".contains(&byte));
        if valid {
            return Ok(Self(text.into()));
        }
        let shown: String = text.chars().take(2 * MAX_LENGTH).collect();
        Err(format!(
            "{shown:?} cannot name an application\n  use up to {MAX_LENGTH} letters, digits and _ - . @, \
             with no . or - first"
        ))
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}
