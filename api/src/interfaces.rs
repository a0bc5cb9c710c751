//! Which network interfaces a link means.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    Fault, Origin,
    tree::{Field, Fields},
};

const MAX_NAME_BYTES: usize = 15;
const MAX_PATTERN_BYTES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interfaces {
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
    /// Also the interface of the default route.
    pub primary: bool,
}

impl Interfaces {
    pub(crate) fn read(origin: &Origin, fields: Fields<'_>) -> Result<Self, Fault> {
        let patterns = |key| {
            let one = |field: Field<'_, '_>| {
                Pattern::try_from(field.text()?.to_owned()).map_err(|e| field.node.origin.fault(e))
            };
            fields.read(key, |field| field.each(one)).map(Option::unwrap_or_default)
        };
        let interfaces = Self {
            include: patterns("interface")?,
            exclude: patterns("exclude")?,
            primary: fields.read("primary", Field::boolean)?.unwrap_or(false),
        };
        if interfaces.include.is_empty() && !interfaces.primary {
            return Err(origin.fault(
                "this link names no interface\n  add interface = \"NAME\" or primary = true",
            ));
        }
        Ok(interfaces)
    }

    /// Whether `name` is selected by name or pattern.
    pub fn matches(&self, name: &str) -> bool {
        self.include.iter().any(|pattern| pattern.matches(name)) && !self.excludes(name)
    }

    pub fn excludes(&self, name: &str) -> bool {
        self.exclude.iter().any(|pattern| pattern.matches(name))
    }

    /// What is still awaited when only `matched` exist: each exact name that is not among them,
    /// and the patterns if none of them has a match.
    pub fn missing(&self, matched: &[&str]) -> Vec<String> {
        let (names, patterns): (Vec<_>, Vec<_>) =
            self.include.iter().partition(|pattern| matches!(pattern.matcher, Matcher::Name));
        let found = |pattern: &&Pattern| matched.iter().any(|name| pattern.matches(name));
        let mut missing: Vec<_> = (names.into_iter())
            .filter(|name| !found(name) && !self.excludes(&name.text))
            .map(|name| name.text.clone())
            .collect();
        if !patterns.is_empty() && !patterns.iter().any(found) {
            missing.push(join(patterns));
        }
        if missing.is_empty() && matched.is_empty() && !self.primary {
            missing.push(self.to_string());
        }
        missing
    }
}

fn join<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> String {
    patterns.into_iter().map(|pattern| pattern.text.as_str()).collect::<Vec<_>>().join(",")
}

impl fmt::Display for Interfaces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.include.is_empty(), self.primary) {
            (true, _) => f.write_str("primary"),
            (false, true) => write!(f, "{},primary", join(&self.include)),
            (false, false) => f.write_str(&join(&self.include)),
        }
    }
}

/// A name, a glob or a `/regex/`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Pattern {
    text: String,
    matcher: Matcher,
}

#[derive(Clone, Debug)]
enum Matcher {
    Name,
    Glob(glob::Pattern),
    Regex(regex_lite::Regex),
}

impl Pattern {
    fn matches(&self, name: &str) -> bool {
        match &self.matcher {
            Matcher::Name => self.text == name,
            Matcher::Glob(glob) => glob.matches(name),
            Matcher::Regex(regex) => regex.is_match(name),
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // No interface has a space in its name, so one around it is a slip.
        let text = text.trim().to_owned();
        if text.len() > MAX_PATTERN_BYTES {
            return Err(format!("an interface pattern may have at most {MAX_PATTERN_BYTES} bytes"));
        }
        let forbidden = |c: char| c.is_whitespace() || c.is_control() || "/:".contains(c);
        let matcher = if let Some(regex) = crate::slashed::regex(&text, false) {
            Matcher::Regex(regex?)
        } else if text.is_empty() || text.contains(forbidden) || text.contains([',', '{']) {
            return Err(format!(
                "{text:?} cannot name an interface\n  \
                 write \"eth0\", \"eth*\", \"/^eth[0-9]$/\" or [\"eth0\", \"eth1\"]"
            ));
        } else if text.contains(['*', '?', '[']) {
            let glob = glob::Pattern::new(&text);
            Matcher::Glob(glob.map_err(|error| format!("invalid glob {text:?}: {}", error.msg))?)
        } else if text.len() > MAX_NAME_BYTES {
            return Err(format!(
                "{text:?} cannot name an interface: a name has at most {MAX_NAME_BYTES} bytes"
            ));
        } else {
            Matcher::Name
        };
        Ok(Self { text, matcher })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}
