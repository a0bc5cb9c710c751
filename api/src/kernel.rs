//! A kernel's release, as `kernels` matches it and puts it into a name.

use std::fmt;

use crate::{Fault, reference::is_tag_character, slashed::regex};

const MAX_PATTERN_BYTES: usize = 256;

/// What `uname -r` prints, less the `+` of a kernel built from a changed tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release(String);

impl Release {
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        Self(text.strip_suffix('+').unwrap_or(text).into())
    }

    pub fn running() -> Result<Self, Fault> {
        let path = "/proc/sys/kernel/osrelease";
        let text = std::fs::read_to_string(path);
        Ok(Self::new(&text.map_err(|error| Fault::in_file(path.as_ref(), error))?))
    }

    /// `pattern` is a release, or a `/regex/` that may match anywhere in one.
    pub fn matches(&self, pattern: &str) -> Result<bool, String> {
        let pattern = pattern.trim();
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!("a release may have at most {MAX_PATTERN_BYTES} bytes"));
        }
        match regex(pattern, false) {
            Some(regex) => Ok(regex?.is_match(&self.0)),
            None if pattern.is_empty()
                || pattern.contains(['*', '?', '^', '$', '\\', '/', '[']) =>
            {
                Err(format!(
                    "{pattern:?} is no kernel release\n  \
                     write what `uname -r` prints, or a regex between slashes: '/^6\\.12\\./'"
                ))
            }
            None => Ok(Self::new(pattern) == *self),
        }
    }

    /// Replaces each `${KERNEL_…}` in `name`.
    pub fn expand(&self, name: &str) -> Result<String, String> {
        let full = self.0.replace(|character| !is_tag_character(character), "_");
        let mut pieces = full.split(['.', '-']);
        let [x, y, z] = std::array::from_fn(|_| pieces.next().unwrap_or("0"));
        let xyz = format!("{x}.{y}.{z}");
        let values = [
            ("KERNEL_FULL_VERSION", &*full),
            ("KERNEL_VERSION", &full),
            ("KERNEL_XYZ", &xyz),
            ("KERNEL_X", x),
            ("KERNEL_Y", y),
            ("KERNEL_Z", z),
        ];
        let mut parts = name.split("${");
        let start = parts.next().unwrap_or_default().to_owned();
        parts.try_fold(start, |expanded, part| {
            let (variable, rest) = part.split_once('}').ok_or("a ${ has no }")?;
            let (_, value) =
                values.iter().find(|(known, _)| *known == variable).ok_or_else(|| {
                    let known = values.map(|(known, _)| known).join(", ");
                    format!("unknown variable {variable:?}\n  the variables are: {known}")
                })?;
            Ok(expanded + value + rest)
        })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
