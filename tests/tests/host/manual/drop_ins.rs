//! TOML blocks, through the daemon's own parsers.

use std::path::{Path, PathBuf};

use bpfapp_api::{
    Application, Bytecode, Definition, Fault, Fragment, Place, Release, Settings, file::unguarded,
};
use bpfapp_tests::{Rig, paths};

use super::{Block, Page, Verdict};

/// The keys and certificates that the manual's settings name.
const KEY_FILES: &[&str] = &["cosign.pub", "next.pub", "trusted_root.json", "example-ca.pem"];

/// Anything else is taken for settings, and then has to pass as that.
pub fn is_drop_in(block: &Block) -> bool {
    let known = &bpfapp_api::schema()["properties"];
    let table = block.text.parse::<toml::Table>();
    block.language == "toml" && table.is_ok_and(|it| it.keys().any(|key| known.get(key).is_some()))
}

pub fn check(rig: &Rig, page: &Page, block: &Block) -> Verdict {
    let file = rig.scratch("block.toml");
    if !is_drop_in(block) {
        KEY_FILES.iter().for_each(|name| rig.write_scratch(name, "a key"));
        rig.write_scratch("block.toml", &block.text);
        return Settings::read(&file, unguarded).map(drop).map_err(|fault| fault.message);
    }
    for other in &page.blocks {
        other.file_name().inspect(|name| rig.write_scratch(name, &other.text));
    }
    let fragment = Fragment::parse(&file, &block.text).map_err(|fault| fault.message)?;
    let mut faults = String::new();
    for (object, program) in objects_for(&fragment) {
        match bind(&fragment, &object, program) {
            Ok(()) => return Ok(()),
            Err(fault) => faults += &format!("\n  with {}: {fault}", object.display()),
        }
    }
    Err(format!("this drop-in suits no object{faults}"))
}

/// The one that it names; or, for a part of a drop-in, all that the manual speaks of. Each comes
/// with a program to declare in place of the parts that are left out.
fn objects_for(fragment: &Fragment) -> Vec<(PathBuf, &'static str)> {
    let all = [
        (paths::example("firewall"), "firewall"),
        (paths::example("counter"), "count_xdp"),
        (paths::example("signals"), "count_signals"),
        (paths::fixture("reporter"), "report"),
        (paths::fixture("mixed"), "steady"),
    ];
    let named = match fragment.source(&kernel()).ok().flatten().map(|source| source.place) {
        Some(Place::File(path)) => all.iter().find(|it| it.0.file_name() == path.file_name()),
        _ => None,
    };
    named.map_or(all.to_vec(), |named| vec![named.clone()])
}

fn bind(fragment: &Fragment, object: &Path, program: &str) -> Result<(), Fault> {
    let rest = format!("bytecode = {object:?}\n[programs.{program}]");
    let fragments = vec![Fragment::parse(Path::new("rest.toml"), &rest), Ok(fragment.clone())];
    let definition = Definition::merge(&"example".parse().unwrap(), fragments)?;
    let source = definition.source(&kernel())?.ok_or_else(|| Fault::new("it is skipped"))?;
    let bytecode = Bytecode::read(&source, object, unguarded)?;
    Application::bind(&definition, &source, &bytecode, unguarded).map(drop)
}

fn kernel() -> Release {
    Release::new("6.12.3")
}
