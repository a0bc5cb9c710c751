//! Collects libbpf's warnings, which are its only account of a failure.

use std::cell::RefCell;
use std::io;

use libbpf_rs::PrintLevel;

use crate::{Cause, Error, Subject};

const WARNINGS_SHOWN: usize = 3;

thread_local! {
    static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Keeps libbpf's output from stderr, and forgets what it has said so far.
pub fn collect() {
    libbpf_rs::set_print(Some((PrintLevel::Warn, keep)));
    WARNINGS.take();
}

fn keep(_: PrintLevel, text: String) {
    let text = text.strip_prefix("libbpf: ").unwrap_or(&text);
    let line = text.lines().next().unwrap_or_default();
    // This one is about an attempt that libbpf goes on to repeat.
    if !line.ends_with("Retrying without BTF.") {
        WARNINGS.with_borrow_mut(|warnings| warnings.push(line.into()));
    }
}

/// Explains `error` by the warnings so far. `maps` are the full names of the object's maps.
pub fn explain(error: io::Error, maps: &[String]) -> Error {
    let mut warnings = WARNINGS.take();
    let quoted = |prefix: &str| {
        let rest = warnings.iter().find_map(|w| w.strip_prefix(prefix))?;
        Some(rest.split_once('\'')?.0.to_owned())
    };
    let missing = |what: &str| warnings.iter().any(|w| w.contains(what));

    if let Some(name) = quoted("extern (func ksym) '").filter(|_| missing("not found")) {
        return Subject::Object.refused(format_args!(
            "this kernel lacks the kfunc {name}; it takes a newer one, or the module that has it"
        ));
    }
    let subject = if let Some(program) = quoted("prog '") {
        Subject::Program(program)
    } else if let Some(shown) = quoted("map '") {
        // libbpf cuts the names of data sections short.
        let cut = || maps.iter().find(|name| name.starts_with(&shown));
        let name = maps.iter().find(|name| **name == shown).or_else(cut);
        Subject::Map(name.unwrap_or(&shown).clone())
    } else {
        Subject::Object
    };
    warnings.truncate(WARNINGS_SHOWN);
    let mut explained = subject.cannot("load it", error);
    for warning in warnings {
        explained.message += &format!("\n  {warning}");
    }
    explained
}

/// For the calls of libbpf-rs, whose errors keep only a kind.
pub fn explain_wrapped(error: libbpf_rs::Error) -> Error {
    let cause = match error.kind() {
        libbpf_rs::ErrorKind::OutOfMemory => Cause::Transient,
        _ => Cause::Refused,
    };
    Error { cause, ..explain(io::Error::other(error), &[]) }
}
