//! What an application is called in the daemon and in its States.

use std::fmt;

use bpfapp_api::{Digest, Name};
use serde::{Deserialize, Serialize};

use crate::resources::Scope;

const MAX_LABEL: usize = 63;
const MAX_DAEMON_NAME: usize = 64;

/// An object's place among those of its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub namespace: Option<String>,
    pub name: String,
}

impl Key {
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self { namespace: namespace.map(Into::into), name: name.into() }
    }

    pub fn scope(&self) -> Scope {
        if self.namespace.is_some() { Scope::Namespaced } else { Scope::Cluster }
    }

    /// Another object of the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(self.namespace.as_deref(), name)
    }

    /// Whether the API server could have allowed it.
    pub fn is_valid(&self) -> bool {
        self.namespace.iter().chain([&self.name]).all(|text| {
            (1..=253).contains(&text.len())
                && text.starts_with(|first: char| first.is_ascii_alphanumeric())
                && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'))
        })
    }

    /// No Kubernetes name has a `_`, so no two applications get the same.
    pub fn in_daemon(&self) -> Name {
        let parts = ["k8s"].into_iter().chain(self.namespace.as_deref()).chain([&*self.name]);
        let name = shorten(&parts.collect::<Vec<_>>().join("_"), MAX_DAEMON_NAME, "__");
        name.parse().expect("the API server allows only letters, digits, - and . in these names")
    }

    /// What the names of this application's States start with.
    pub fn state_prefix(&self) -> Self {
        self.sibling(&format!("{}-", label(&self.name)))
    }

    pub fn state_on(&self, node: &str) -> Self {
        let digest = Digest::of(format!("{}/{node}", self.name).as_bytes()).short();
        let mut key = self.state_prefix();
        key.name += &digest[..12];
        key
    }
}

/// A name as a label's value.
pub fn label(name: &str) -> String {
    shorten(name, MAX_LABEL, "-")
}

fn shorten(name: &str, length: usize, separator: &str) -> String {
    if name.len() <= length {
        return name.into();
    }
    let digest = Digest::of(name.as_bytes()).short();
    let start = &name[..name.floor_char_boundary(length - separator.len() - digest.len())];
    format!("{}{separator}{digest}", start.trim_end_matches(['-', '.', '_']))
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Short ones that differ only in where they are cut, and long ones that differ only at the end.
    fn names(ends: &[&str]) -> Vec<String> {
        let lengths = [0, 27, 28, 33, 34, 36, 37, 55, 57, 58];
        lengths.iter().flat_map(|length| ends.iter().map(|end| "a".repeat(*length) + end)).collect()
    }

    #[test]
    fn no_two_applications_share_a_file_or_a_state() {
        let namespaces = names(&["b", "a-b"]).into_iter().map(Some).chain([None]);
        let names = names(&["b", "a-b", "a.b", "b-a-b", "b.a.b"]);
        let keys: Vec<_> = namespaces
            .flat_map(|it| names.iter().map(move |name| Key::new(it.as_deref(), name)))
            .collect();
        let files: BTreeSet<_> = keys.iter().map(Key::in_daemon).collect();
        let states: BTreeSet<_> = keys.iter().map(|key| key.state_on("node")).collect();
        assert_eq!((files.len(), states.len()), (keys.len(), keys.len()));
        for value in names.iter().map(|name| label(&format!("{name}{name}"))) {
            assert!(value.len() <= MAX_LABEL && !value.contains(".-"), "{value}");
        }
    }

    #[test]
    fn a_name_cannot_pose_as_the_short_form_of_another() {
        let long = Key::new(None, &"a".repeat(100)).in_daemon();
        let (start, digest) = long.strip_prefix("k8s_").unwrap().split_once("__").unwrap();
        assert_ne!(Key::new(Some(start), digest).in_daemon(), long);
    }
}
