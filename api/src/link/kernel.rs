//! Links to the kernel's functions and events.

use super::{Input, Target};
use crate::Fault;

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
