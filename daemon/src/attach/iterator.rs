//! Iterators. The pin of the link is a file, and reading it runs the program.

use std::path::Path;

use aya::programs::Iter;
use bpf::map_by_id;

use super::{Finder, Found, NewLink, Point, Refusal, one};
use crate::pins::escape;

struct File {
    name: String,
    map: Option<u32>,
}

/// The status names it by its path.
pub fn find(finder: &Finder, program: &str, map: Option<&str>) -> (String, Found) {
    let name = format!(
        "iter-{}{}",
        escape(program),
        map.map_or(String::new(), |map| format!("+{}", escape(map)))
    );
    let directory = finder.context.pins.current(&finder.version.application().name);
    let path = crate::version::links_in(&directory).join(&name).display().to_string();
    (path, map.map(|map| finder.map(map)).transpose().and_then(|map| one(File { name, map })))
}

impl Point for File {
    fn identity(&self) -> String {
        self.name.clone()
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        if let Some(map) = self.map {
            return Ok(NewLink::Raw(bpf::link_map_iterator(
                &bpf::open_pin(program)?,
                &map_by_id(map)?,
            )?));
        }
        let mut program = Iter::from_pin(program)?;
        let link = program.attach()?;
        Ok(NewLink::Aya(program.take_link(link)?.try_into()?))
    }

    fn pin_name(&self) -> Option<&str> {
        Some(&self.name)
    }
}
