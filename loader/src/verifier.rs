//! Loads a program, and puts a refusal in a few lines.

use std::io;
use std::os::fd::OwnedFd;

use bpf::{Log, ProgramDefinition};
use libbpf_rs::ProgramType;

use crate::{Cause, Error, Subject};

const LOG_SIZE: usize = 4 << 20;
const LOG_TRACE: u32 = 1;
/// Statistics and the verdict, without the instructions that led to it.
const LOG_VERDICT: u32 = 4;
const INSTRUCTIONS_SHOWN: usize = 4;
const VERDICT_LINES_SHOWN: usize = 6;

/// Tries without a log, which is much quicker, and again with one only if that fails.
pub fn load(subject: &Subject, definition: &ProgramDefinition) -> Result<OwnedFd, Error> {
    let error = match bpf::load_program(definition, None) {
        Ok(program) => return Ok(program),
        Err(error) => error,
    };
    let mut log = String::new();
    for level in [LOG_TRACE, LOG_VERDICT] {
        let buffer = &mut vec![0; LOG_SIZE];
        let overflowed = match bpf::load_program(definition, Some(Log { level, buffer })) {
            Ok(program) => return Ok(program),
            Err(error) => error.raw_os_error() == Some(libc::ENOSPC),
        };
        let text = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
        log = String::from_utf8_lossy(text).into_owned();
        // Before 6.4, the kernel keeps the start of a log that is too long rather than its end.
        if !overflowed || log.lines().next_back().is_some_and(is_statistics) {
            break;
        }
    }
    Err(explain(subject, definition.program_type, error, &log))
}

fn explain(subject: &Subject, program_type: u32, error: io::Error, log: &str) -> Error {
    let excerpt = Excerpt::of(log);
    let too_complex = excerpt.verdict.iter().any(|l| l.contains("too complex"));
    if Cause::of(&error) == Cause::Transient && !too_complex {
        return subject.cannot("load it", error);
    }
    if !excerpt.verdict.is_empty() {
        return subject.refused(excerpt.message());
    }
    let name = bpf::program_type_name(program_type);
    let lacks_type = || matches!(ProgramType::from(program_type).is_supported(), Ok(false));
    if error.raw_os_error() == Some(libc::EINVAL) && lacks_type() {
        let message =
            format!("this kernel has no {name} programs; it takes a kernel built with them");
        return Error { cause: Cause::NoTarget, ..subject.refused(message) };
    }
    subject.refused(match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => format!(
            "this kernel refuses to load it as a {name} program: {error}; \
             it takes root, and a kernel whose policy allows that type"
        ),
        _ => format!("this kernel refuses the {name} program, and logs no reason: {error}"),
    })
}

/// The end of a verifier log.
struct Excerpt<'a> {
    verdict: Vec<&'a str>,
    source: Option<&'a str>,
    instructions: Vec<&'a str>,
}

impl<'a> Excerpt<'a> {
    fn of(log: &'a str) -> Self {
        let lines: Vec<_> = log.lines().map(str::trim_end).collect();
        let trace_length = lines.iter().rposition(|line| is_instruction(line));
        let (trace, rest) = lines.split_at(trace_length.map_or(0, |last| last + 1));

        let mut verdict: Vec<_> = (rest.iter().copied())
            .filter(|line| !line.is_empty() && !is_statistics(line) && !is_state(line))
            .filter(|line| !line.starts_with(';'))
            .collect();
        verdict.drain(..verdict.len().saturating_sub(VERDICT_LINES_SHOWN));

        let mut instructions: Vec<_> = (trace.iter().rev())
            .filter(|line| is_instruction(line))
            .take(INSTRUCTIONS_SHOWN)
            .map(|line| line.split(" ;").next().unwrap_or(line).trim_end())
            .collect();
        instructions.reverse();
        Self {
            verdict,
            source: trace.iter().rev().find_map(|line| line.strip_prefix(';')),
            instructions,
        }
    }

    fn message(&self) -> String {
        let mut lines = Vec::new();
        let verdict = self.verdict.join("\n  ");
        match self.verdict.iter().find_map(|line| plainly(line)) {
            Some(plain) => lines.extend([plain, format!("the verifier says: {verdict}")]),
            None => lines.push(format!("the verifier refuses it: {verdict}")),
        }
        // Where the compiler found no source text, only the file and line are left, or nothing.
        let source = self.source.map(|line| line.trim().trim_start_matches("@ "));
        lines.extend(source.filter(|s| !s.is_empty()).map(|line| format!("at: {line}")));
        lines.extend(self.instructions.iter().map(|line| format!("  {line}")));
        without_addresses(&lines.join("\n  "))
    }
}

/// A log has the kernel's addresses of maps, which a status must not give away. It does not tell
/// them from other numbers of 64 bits.
fn without_addresses(text: &str) -> String {
    const DIGITS: usize = 16;
    let mut parts = text.split("0x");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |shown, part| match part.split_at_checked(DIGITS) {
        Some((number, rest)) if number.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            shown + "ADDRESS" + rest
        }
        _ => shown + "0x" + part,
    })
}

/// Rewords the verdicts that are about the kernel rather than about the program's logic.
fn plainly(line: &str) -> Option<String> {
    // libbpf turns what it cannot resolve into a call to a helper with one of these numbers.
    const UNRESOLVED_FIELD: u32 = 0x0bad_2310;
    const UNRESOLVED_KFUNC: u32 = 2_002_000_000;

    let after = |prefix| line.split_once(prefix).map(|(_, rest)| rest);
    if let Some(helper) = after("invalid func ") {
        let number: u32 = helper.rsplit('#').next()?.parse().ok()?;
        let lacks = match number {
            UNRESOLVED_FIELD => "a type or field that the program reads".into(),
            UNRESOLVED_KFUNC.. => "a kfunc that the program calls".into(),
            _ => format!("helper number {number}"),
        };
        return Some(format!("this kernel lacks {lacks}; it takes a newer one"));
    }
    if let Some(helper) = after("unknown func ").or(after("cannot use helper ")) {
        let name = helper.split('#').next()?;
        return Some(format!("this kernel lacks the helper {name} for programs of this type"));
    }
    let name = after("calling kernel function ")?.strip_suffix(" is not allowed")?;
    Some(format!("this kernel lacks the kfunc {name} for programs of this type"))
}

/// What follows the number in a line such as `12: (95) exit`.
fn numbered(line: &str) -> Option<&str> {
    let (number, rest) = line.split_once(": ")?;
    number.trim_start().parse::<u32>().ok().map(|_| rest)
}

fn is_instruction(line: &str) -> bool {
    numbered(line).is_some_and(|rest| rest.starts_with('('))
}

fn is_state(line: &str) -> bool {
    numbered(line).is_some() || line.starts_with("func#")
}

fn is_statistics(line: &str) -> bool {
    ["processed ", "verification time ", "stack depth ", "subprog "]
        .iter()
        .any(|start| line.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_of_a_log_is_shown() {
        let log = "\
func#0 @0
0: R1=ctx() R10=fp0
; int key = 0; @ filter.c:8
0: (b7) r1 = 0                        ; R1_w=0
1: (63) *(u32 *)(r10 -4) = r1         ; R1_w=0 R10=fp0 fp-8=0000????
2: (bf) r2 = r10
3: (18) r1 = 0xffff8a16be6fa000
6: (85) call bpf_map_lookup_elem#1    ; R0_w=map_value_or_null(id=1)
; return *value; @ filter.c:10
7: (61) r0 = *(u32 *)(r0 +0)
R0 invalid mem access 'map_value_or_null'
processed 7 insns (limit 1000000) max_states_per_insn 0
";
        let expected = "\
the verifier refuses it: R0 invalid mem access 'map_value_or_null'
  at: return *value; @ filter.c:10
    2: (bf) r2 = r10
    3: (18) r1 = ADDRESS
    6: (85) call bpf_map_lookup_elem#1
    7: (61) r0 = *(u32 *)(r0 +0)";
        assert_eq!(Excerpt::of(log).message(), expected);
    }
}
