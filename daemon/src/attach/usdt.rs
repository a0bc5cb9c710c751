//! USDT. libbpf's own link cannot be pinned, so this does its work: a uprobe at each site of the
//! probe, whose cookie leads the program to a description of that site's arguments.

use std::{collections::BTreeSet, path::Path};

use bpf::Probed;
use bpfapp_api::UserCode;
use bpfapp_object::{UsdtSite, choices, usdt_spec};
use libbpf_rs::{MapCore, MapFlags, MapHandle};

use super::{
    Finder, Found, NewLink, Refusal, all,
    binary::{Binary, Site},
};

/// `usdt.bpf.h` declares it.
const SPECS: &str = "__bpf_usdt_specs";

struct Probe {
    /// Or why the file has none.
    site: Result<UsdtSite, String>,
    specs: Option<u32>,
}

pub fn find(finder: &mut Finder, code: &UserCode, probe: &str) -> Found {
    let (specs, mut points) = (finder.map(SPECS).ok(), Vec::new());
    for binary in Binary::find(finder, code)? {
        let sites = match sites(&binary, probe) {
            Ok(sites) => sites.into_iter().map(Ok).collect(),
            Err(why) => vec![Err(why)],
        };
        points.extend(sites.into_iter().map(|site| (binary.clone(), Probe { site, specs })));
    }
    all(points)
}

fn sites(binary: &Binary, probe: &str) -> Result<Vec<UsdtSite>, String> {
    let sites = binary.read().and_then(|file| file.usdt_sites().map_err(std::io::Error::other));
    let sites = sites.map_err(|error| format!("cannot read the probes of {binary}: {error}"))?;
    let (wanted, others): (Vec<_>, Vec<_>) =
        sites.into_iter().partition(|site| site.probe == probe);
    if !wanted.is_empty() {
        return Ok(wanted);
    }
    let others: BTreeSet<_> =
        others.iter().map(|site| site.probe.escape_debug().to_string()).collect();
    Err(format!("no probe {probe} in {binary}\n  it has: {}", choices(others)))
}

impl Site for Probe {
    fn identity(&self) -> String {
        format!("usdt {}", self.site.as_ref().map_or(0, |site| site.offset))
    }

    fn attach(&self, program: &Path, _: &Binary, probed: &Probed<'_>) -> Result<NewLink, Refusal> {
        let site = self.site.as_ref().map_err(|why| Refusal::NoTarget(why.clone()))?;
        let slot = self.specs.map_or(Ok(0), |specs| slot_for(specs, &site.arguments))?;
        let probed = Probed { cookie: probed.cookie | u64::from(slot), ..*probed };
        Ok(NewLink::Raw(bpf::link_usdt(
            &bpf::open_pin(program)?,
            &probed,
            site.offset,
            site.semaphore,
        )?))
    }
}

/// A slot never changes once it is written, so the links of any version can share it.
fn slot_for(specs: u32, arguments: &str) -> Result<u32, Refusal> {
    let spec = usdt_spec(arguments).map_err(|argument| {
        Refusal::Final(format!(
            "a program cannot read the probe's argument {argument:?}\n  use a uprobe"
        ))
    })?;
    let specs = MapHandle::from_map_id(specs)?;
    for slot in 0..specs.max_entries() {
        let held = specs.lookup(&slot.to_ne_bytes(), MapFlags::ANY)?.unwrap_or_default();
        if held.iter().all(|byte| *byte == 0) {
            specs.update(&slot.to_ne_bytes(), &spec, MapFlags::ANY)?;
        } else if held != spec {
            continue;
        }
        return Ok(slot);
    }
    Err(Refusal::Final(format!(
        "map {SPECS} is full\n  under [maps.{SPECS}], raise max_entries and set on_change = \"recreate\""
    )))
}
