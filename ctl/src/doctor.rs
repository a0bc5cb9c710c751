//! `doctor`: what this kernel supports, and whose programs are beside ours.

use std::collections::BTreeMap;

use anyhow::Result;
use bpfapp_api::Paths;
use serde_json::to_string_pretty;

use crate::{
    Outcome,
    client::{Error, connect},
    output::print,
};

pub async fn doctor(paths: &Paths, json: bool) -> Result<Outcome> {
    let found = connect(paths).await?.diagnose().await.map_err(Error::from)?.0;
    if json {
        return print(&(to_string_pretty(&found)? + "\n")).map(|()| Outcome::Success);
    }
    let list = |all: &BTreeMap<String, bool>, wanted| {
        let names = Vec::from_iter(all.keys().filter(|name| all[*name] == wanted).cloned());
        if names.is_empty() { "none".into() } else { names.join(" ") }
    };
    let mut text = format!("Linux {}\n", found.kernel);
    for (title, all) in [
        ("Features", &found.features),
        ("Program types", &found.program_types),
        ("Map types", &found.map_types),
    ] {
        text += &format!("{title}\n  has: {}\n  lacks: {}\n", list(all, true), list(all, false));
    }
    text += &format!("Other tools' programs on our network hooks: {}\n", found.foreign.len());
    for other in &found.foreign {
        let (name, id, target, hook) = (&other.name, other.id, &other.target, &other.hook);
        let position = other.position.replace("instead", "instead of");
        text += &format!("  {target} {hook}: {name:?} (id {id}) runs {position} ours\n");
    }
    print(&text).map(|()| Outcome::Success)
}
