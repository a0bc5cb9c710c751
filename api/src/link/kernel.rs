//! Links to the kernel's functions and events.

use std::fmt;

use bpfapp_object::Kind;
use serde::{Deserialize, Serialize};

use super::{Input, Target};
use crate::Fault;

/// By perf's names: whether the processor counts it, and the kernel's number for it.
pub(crate) const PERF_EVENTS: &[(&str, (bool, u64))] = &[
    ("cpu-clock", (false, 0)),
    ("page-faults", (false, 2)),
    ("context-switches", (false, 3)),
    ("cpu-migrations", (false, 4)),
    ("minor-faults", (false, 5)),
    ("major-faults", (false, 6)),
    ("cycles", (true, 0)),
    ("instructions", (true, 1)),
    ("cache-references", (true, 2)),
    ("cache-misses", (true, 3)),
    ("branches", (true, 4)),
    ("branch-misses", (true, 5)),
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PerfEvent {
    pub is_hardware: bool,
    pub number: u64,
    pub sampling: Sampling,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sampling {
    /// Samples a second.
    Frequency(u64),
    /// Events to a sample.
    Period(u64),
}

pub(super) fn tracepoint(input: Input<'_>) -> Result<Target, Fault> {
    const EXAMPLE: &str = "syscalls/sys_enter_kill";
    // Both parts go into a path in tracefs.
    let is_word = |part: &str| {
        !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
    };
    let parse = |text: &str| {
        let (category, name) = text.trim().split_once(['/', ':'])?;
        (is_word(category) && is_word(name))
            .then(|| Target::Tracepoint { category: category.into(), name: name.into() })
    };
    let declared = input.fields.read("name", |field| {
        parse(field.text()?)
            .ok_or_else(|| field.expected(format!("CATEGORY/NAME, as in {EXAMPLE}")))
    })?;
    declared.or_else(|| parse(input.section_target?)).ok_or_else(|| input.needs("name", EXAMPLE))
}

pub(super) fn kprobe(input: Input<'_>) -> Result<Target, Fault> {
    let (function, offset) = input.location(input.section_target)?;
    let function = function.ok_or_else(|| input.needs("function", "tcp_connect"))?;
    Ok(Target::Kprobe { function, offset: offset.unwrap_or(0) })
}

pub(super) fn trampoline(input: Input<'_>) -> Result<Target, Fault> {
    let (function, _) = input.location(input.section_target)?;
    Ok(Target::Trampoline {
        function: function.ok_or_else(|| input.needs("function", "tcp_connect"))?,
    })
}

pub(super) fn named(input: Input<'_>) -> Result<Target, Fault> {
    let (example, target): (_, fn(String) -> Target) = match input.kind {
        Kind::RawTracepoint => ("sched_switch", |name| Target::RawTracepoint { name }),
        Kind::BtfTracepoint => ("sched_switch", |function| Target::Trampoline { function }),
        Kind::Lsm => ("file_open", |function| Target::Trampoline { function }),
        _ => ("openat", |name| Target::Syscall { name }),
    };
    let is_name = |name: &&str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let declared = input.fields.read("name", |field| {
        let name = Some(field.text()?).filter(is_name);
        name.ok_or_else(|| field.expected(format!("a name such as {example:?}")))
    })?;
    let name = declared.or(input.section_target.filter(is_name));
    Ok(target(name.ok_or_else(|| input.needs("name", example))?.into()))
}

pub(super) fn kprobe_multi(input: Input<'_>) -> Result<Target, Fault> {
    Ok(Target::KprobeMulti { functions: input.patterns(input.section_target, "tcp_*")? })
}

pub(super) fn perf_event(Input { origin, fields, .. }: Input<'_>) -> Result<Target, Fault> {
    let event = fields.read("event", |field| field.choice(PERF_EVENTS))?;
    let (is_hardware, number) = event.unwrap_or(PERF_EVENTS[0].1);
    let count = |key| fields.read(key, |field| field.integer(1, i64::MAX.unsigned_abs()));
    let sampling = match (count("frequency")?, count("period")?) {
        (Some(frequency), None) => Sampling::Frequency(frequency),
        (None, Some(period)) => Sampling::Period(period),
        _ => {
            return Err(origin.fault(
                "this link needs one of `frequency` and `period`\n  such as: frequency = 99",
            ));
        }
    };
    Ok(Target::PerfEvent(PerfEvent { is_hardware, number, sampling }))
}

pub(super) fn iterator(input: Input<'_>) -> Result<Target, Fault> {
    let name = input.section_target.ok_or_else(|| {
        input
            .origin
            .fault("the program's section names no iterator\n  rename it, as in SEC(\"iter/task\")")
    })?;
    let map = match name {
        "bpf_map_elem" => {
            Some(input.map(|kind| kind.ends_with("hash") || kind.ends_with("array"))?)
        }
        "bpf_sk_storage_map" => Some(input.map(|kind| kind == "sk_storage")?),
        "sockmap" => Some(input.map(|kind| matches!(kind, "sockmap" | "sockhash"))?),
        _ if input.fields.get("map").is_some() => {
            return Err(input.origin.fault(format!("iter/{name} walks no map\n  remove `map`")));
        }
        _ => None,
    };
    Ok(Target::Iterator { name: name.into(), map })
}

pub(super) fn struct_ops(input: Input<'_>) -> Result<Target, Fault> {
    Ok(Target::StructOps(input.section_target.unwrap_or_default().into()))
}

impl fmt::Display for PerfEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let event = PERF_EVENTS.iter().find(|(_, event)| *event == (self.is_hardware, self.number));
        let name = event.map_or("?", |(name, _)| name);
        match self.sampling {
            Sampling::Frequency(frequency) => write!(f, "{name} at {frequency} Hz"),
            Sampling::Period(period) => write!(f, "{name}, one in {period}"),
        }
    }
}
