//! What a hook runs, written beside its link.
//!
//! A note is pinned under the id of the program that it describes, before that program goes on the
//! hook. So whichever program a crash leaves there, its note is found.

use std::{
    io,
    path::{Path, PathBuf},
};

use bpfapp_api::{NetworkHook, XdpMode};
use bpfapp_loader::note;
use serde::{Deserialize, Serialize};

use super::{
    HookId, Member,
    chains::Description,
    way::{Place, Way},
};
use crate::{disk, format::FORMAT, pins};

#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    format: u32,
    pub program: u32,
    pub way: Way,
    pub netns: Option<PathBuf>,
    pub members: Vec<Member>,
    /// None for a lone member whose program is attached as it is.
    pub chain: Option<Description>,
}

impl Note {
    pub fn new(program: u32, way: Way) -> Self {
        Self { format: FORMAT, program, way, netns: None, members: Vec::new(), chain: None }
    }

    /// The note of what an earlier daemon left on the hook.
    pub fn recover(id: HookId, directory: &Path) -> io::Result<Option<Self>> {
        let mut notes = Vec::new();
        for name in disk::names_in(directory)?.iter().filter(|name| name.parse::<u32>().is_ok()) {
            match note::read(&directory.join(name)) {
                Err(error) if pins::is_shortage(&error) => return Err(error),
                Err(_) => {}
                Ok(bytes) => notes.extend(serde_json::from_slice::<Self>(&bytes)),
            }
        }
        // With one note there is no doubt, even if someone has detached what it describes.
        if notes.len() == 1 {
            return Ok(notes.pop());
        }
        for note in notes {
            let presence = note.way.presence(note.place(id, directory))?;
            if presence.is_some_and(|found| found.program == note.program) {
                return Ok(Some(note));
            }
        }
        // The note is lost. The link stays as it is until its members have claimed it again.
        let way = if id.hook == NetworkHook::Xdp { Way::Xdp(XdpMode::Native) } else { Way::Tcx };
        let linked = Place { id, directory, netns: None }.linked_program()?;
        Ok(linked.map(|program| Self::new(program, way)))
    }

    pub fn place<'a>(&'a self, id: HookId, directory: &'a Path) -> Place<'a> {
        Place { id, directory, netns: self.netns.as_deref() }
    }

    pub fn write(&self, directory: &Path) -> io::Result<()> {
        let note = note::create(&serde_json::to_vec(self)?)?;
        pins::replace(&note, &directory.join(self.program.to_string()))
    }

    /// Leaves only the link and this note.
    pub fn sweep(&self, directory: &Path) {
        let ours = self.program.to_string();
        crate::disk::sweep(directory, |name| name == "link" || *name == *ours);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_notes_of_format_1_open() {
        let pinned = r#"{"format":1,"program":9,"way":"tcx","netns":null,"members":[{"application":"a",
            "program":"p","program_id":7,"image":8,"maps":{"m":6},"frags":false,"priority":1000,
            "proceed_on":[-1,0,3],"mode":null,"primary":false}],
            "chain":{"number":0,"program":9,"segments":null,"inlined":[true]}}"#;
        let Note { members, chain, .. } = serde_json::from_str(pinned).unwrap();
        assert_eq!((members[0].blueprint, members[0].is_chain_of_one), (8, false));
        assert_eq!(chain.unwrap().program, 9);
    }
}
