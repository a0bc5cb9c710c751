//! What a node must remember of an application that it has placed.

use bpfapp_api::Reference;
use serde::{Deserialize, Serialize};

use crate::{names::Key, resources::Selector};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub application: Key,
    /// Empty if the record was lost.
    pub uid: String,
    /// That of the last generation that was applied.
    pub selector: Option<Selector>,
    /// What runs is of an earlier application of the same name.
    #[serde(default)]
    pub inherited: bool,
    /// The last generation of a staged rollout for which this node has had its turn.
    pub turn: Option<i64>,
    /// Set until the API server has answered after that generation was applied.
    pub trial: Option<Trial>,
    /// That generation was taken back.
    #[serde(default)]
    pub refused: bool,
    /// A generation, and the digest that its tag had when it came to run here.
    pub image: Option<(i64, Reference)>,
}

impl Record {
    pub fn new(application: Key, uid: String) -> Self {
        let (selector, inherited, turn, trial, refused, image) = Default::default();
        Self { application, uid, selector, inherited, turn, trial, refused, image }
    }

    pub fn image_of(&self, generation: i64) -> Option<&Reference> {
        self.image.as_ref().filter(|(known, _)| *known == generation).map(|(_, image)| image)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// The drop-in to go back to, if there was one.
    pub drop_in: Option<String>,
    /// The id of its template.
    pub template: Option<String>,
    /// The id of the template that is on trial.
    #[serde(default)]
    pub tried: String,
}
