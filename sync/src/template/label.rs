//! A drop-in's description. The daemon reports that of the version that runs, so this is how it
//! says which that is.

use std::fmt;

use crate::names::Key;

#[derive(Debug, PartialEq)]
pub struct Label {
    pub application: Key,
    pub generation: i64,
    /// The template's.
    pub id: String,
}

impl Label {
    pub fn parse(description: &str) -> Option<Self> {
        let (application, rest) = description.split_once(' ')?.1.split_once(", generation ")?;
        let (generation, id) = rest.strip_suffix(')')?.split_once(" (")?;
        let application = match application.split_once('/') {
            Some((namespace, name)) => Key::new(Some(namespace), name),
            None => Key::new(None, application),
        };
        let generation = generation.parse().ok()?;
        application.is_valid().then(|| Self { application, generation, id: id.into() })
    }

    pub fn in_drop_in(text: &str) -> Option<Self> {
        Self::parse(toml::from_str::<toml::Table>(text).ok()?.get("description")?.as_str()?)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { application, generation, id } = self;
        let kind = application.scope().applications().kind;
        write!(f, "{kind} {application}, generation {generation} ({id})")
    }
}
