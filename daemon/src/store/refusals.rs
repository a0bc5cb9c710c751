//! The link on which a declared version has failed. At boot its target may not be there yet, and the
//! version would pass for good.

use std::{fs, io};

use bpfapp_api::{Digest, Name};
use serde::{Deserialize, Serialize};

use super::Store;
use crate::disk;

#[derive(Serialize, Deserialize)]
pub struct RefusedLink {
    pub record: Digest,
    /// Its target, as the status names it.
    pub link: String,
}

impl Store {
    pub fn refused_link(&self, name: &Name) -> Option<RefusedLink> {
        serde_json::from_slice(&fs::read(self.refused.join(&**name)).ok()?).ok()
    }

    pub fn set_refused_link(&self, name: &Name, refused: &RefusedLink) -> io::Result<()> {
        disk::ensure(&self.refused.join(&**name), &serde_json::to_vec(refused)?)
    }
}
