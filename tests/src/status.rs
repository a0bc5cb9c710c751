//! One element of `bpfappctl status --json`, read as an outside script reads it.

use std::{fmt, ops::Index};

use serde_json::Value;

#[derive(PartialEq)]
pub struct Status(pub(crate) Value);

impl Status {
    #[track_caller]
    pub fn is(self, state: &str) -> Self {
        assert!(self["state"] == state, "expected {state}: {self:?}");
        self
    }

    #[track_caller]
    pub fn is_enforced(self, enforced: bool) -> Self {
        assert!(self["enforced"] == enforced, "expected enforced = {enforced}: {self:?}");
        self
    }

    /// Each of the words is in the application's message or in a link's.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        let mut said = self.message().to_owned();
        said.extend(self.links().iter().map(|link| text(&link["message"])));
        for word in words {
            assert!(said.contains(word), "expected {word:?} in a message: {self:?}");
        }
        self
    }

    pub fn name(&self) -> &str {
        text(&self["name"])
    }

    pub fn message(&self) -> &str {
        text(&self["message"])
    }

    #[track_caller]
    pub fn program(&self, name: &str) -> &Value {
        named(&self["programs"], name)
    }

    #[track_caller]
    pub fn map(&self, name: &str) -> &Value {
        named(&self["maps"], name)
    }

    pub fn links(&self) -> Vec<&Value> {
        let programs = elements(&self["programs"]).iter();
        programs.flat_map(|program| elements(&program["links"])).collect()
    }

    /// The application's only link.
    #[track_caller]
    pub fn link(&self) -> &Value {
        let links = self.links();
        assert!(links.len() == 1, "expected one link: {self:?}");
        links[0]
    }

    /// The targets of the links in a state, sorted.
    pub fn targets(&self, state: &str) -> Vec<&str> {
        let links = self.links().into_iter().filter(|link| link["state"] == state);
        let mut targets: Vec<_> = links.map(|link| text(&link["target"])).collect();
        targets.sort_unstable();
        targets
    }
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string in the status")
}

fn elements(value: &Value) -> &[Value] {
    value.as_array().expect("a list in the status")
}

#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = elements(list).iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list:#}"))
}

impl From<Value> for Status {
    fn from(json: Value) -> Self {
        Self(json)
    }
}

impl Index<&str> for Status {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        &self.0[key]
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}
