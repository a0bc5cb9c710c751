use std::path::Path;

use aya::programs::{KProbe, ProbeKind, links::FdLink};

use super::{Refusal, errno};

pub fn attach(
    program: &Path,
    side: ProbeKind,
    function: &str,
    offset: u64,
) -> Result<FdLink, Refusal> {
    if !Path::new("/sys/bus/event_source/devices/kprobe").exists() {
        let message = "this kernel has no kprobes\n  it needs CONFIG_KPROBE_EVENTS";
        return Err(Refusal::NoTarget(message.into()));
    }
    let mut program = KProbe::from_pin(program, side)?;
    let link = program.attach(function, offset).map_err(|error| match errno(&error) {
        Some(libc::ENOENT) => Refusal::NoTarget(
            "this kernel has no such function\n  /proc/kallsyms lists them".into(),
        ),
        Some(libc::EILSEQ) => Refusal::Failed("no instruction starts at that offset".into()),
        _ => error.into(),
    })?;
    Ok(program.take_link(link)?.try_into()?)
}
