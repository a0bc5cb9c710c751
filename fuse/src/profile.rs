//! What a member takes from the kernel's limits, read from its instructions.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::Problem;
use crate::instruction::{FRAME_POINTER, Instruction, op};

#[derive(Debug)]
pub(crate) struct Profile {
    /// The entry function comes first.
    pub functions: Vec<Range<usize>>,
    pub maps: BTreeSet<i32>,
    pub entry: Calls,
    pub makes_tail_calls: bool,
    /// It can return without reaching an `exit`.
    pub leaves_early: bool,
    /// Its entry function spends the loop allowance that the kernel keeps for each function.
    pub uses_may_goto: bool,
    pub immovable: bool,
}

/// The stack use of a function together with everything that it calls.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Calls {
    /// Bytes of its own frame.
    pub frame: u32,
    /// Bytes of the deepest run of frames below its own.
    pub below: u32,
    /// The longest run of frames below its own.
    pub frames_below: u32,
    pub tail_calls_itself: bool,
    /// The most bytes between its own frame and that of a function that makes a tail call.
    pub before_tail_call: Option<u32>,
}

impl Calls {
    /// Accounts for a call to `callee`.
    pub fn call(&mut self, callee: Self) {
        let frame = charged(callee.frame);
        self.below = self.below.max(frame + callee.below);
        self.frames_below = self.frames_below.max(1 + callee.frames_below);
        self.before_tail_call = self
            .before_tail_call
            .max(callee.tail_calls_itself.then_some(0))
            .max(callee.before_tail_call.map(|bytes| bytes + frame));
    }
}

/// What the strictest supported verifier charges for a frame.
pub(crate) fn charged(frame: u32) -> u32 {
    frame.max(1).next_multiple_of(32)
}

impl Profile {
    pub fn of(code: &[Instruction]) -> Result<Self, Problem> {
        let functions = functions(code)?;
        let makes_tail_calls = code.iter().any(|i| i.is_tail_call());
        let entry_code = &code[functions[0].clone()];
        Ok(Self {
            maps: code.iter().filter_map(|i| i.map()).collect(),
            entry: calls(code, &functions, 0, &mut vec![None; functions.len()]),
            makes_tail_calls,
            leaves_early: makes_tail_calls || code.iter().any(|i| i.is_packet_load()),
            uses_may_goto: entry_code.iter().any(|i| i.code == op::JMP | op::MAY_GOTO),
            immovable: code.iter().any(|i| i.is_immovable()),
            functions,
        })
    }
}

/// Splits `code` at every call target, and checks that no path runs out of its function.
fn functions(code: &[Instruction]) -> Result<Vec<Range<usize>>, Problem> {
    let mut starts = BTreeSet::from([0]);
    for (at, instruction) in code.iter().enumerate() {
        if let Some(start) = instruction.function_target(at) {
            if !(1..code.len()).contains(&start) {
                return Err(Problem::Malformed(at));
            }
            starts.insert(start);
        }
    }
    let ends = starts.iter().skip(1).copied().chain([code.len()]);
    let functions: Vec<_> = starts.iter().zip(ends).map(|(&s, e)| s..e).collect();
    for function in &functions {
        let escapes = |&at: &usize| {
            code[at].jump_target(at).is_some_and(|target| !function.contains(&target))
        };
        if let Some(at) = function.clone().find(escapes) {
            return Err(Problem::Malformed(at));
        }
        let closed = code[function.clone()].last().is_some_and(|last| {
            last.is_exit() || matches!(last.code & !op::X, op::JMP | op::JMP32)
        });
        if !closed {
            return Err(Problem::Malformed(function.end.saturating_sub(1)));
        }
    }
    Ok(functions)
}

fn calls(
    code: &[Instruction],
    functions: &[Range<usize>],
    index: usize,
    known: &mut [Option<Calls>],
) -> Calls {
    if let Some(calls) = known[index] {
        return calls;
    }
    let body = &code[functions[index].clone()];
    let mut own = Calls {
        frame: frame_size(body),
        tail_calls_itself: body.iter().any(|i| i.is_tail_call()),
        ..Calls::default()
    };
    // A timer's callback may name itself.
    known[index] = Some(own);
    for at in functions[index].clone() {
        if let Some(start) = code[at].function_target(at) {
            let callee = functions.partition_point(|function| function.start < start);
            own.call(calls(code, functions, callee, known));
        }
    }
    known[index] = Some(own);
    own
}

/// An estimate: it sees the two ways in which compilers address the stack, and no others.
fn frame_size(function: &[Instruction]) -> u32 {
    let lowest_offset = |(at, instruction): (usize, &Instruction)| match instruction.class() {
        op::LDX if instruction.source() == FRAME_POINTER => Some(instruction.offset.into()),
        op::ST | op::STX if instruction.destination() == FRAME_POINTER => {
            Some(instruction.offset.into())
        }
        op::ALU64 if instruction.source() == FRAME_POINTER => {
            function.get(at + 1)?.added_to(instruction.destination())
        }
        _ => None,
    };
    let lowest = function.iter().enumerate().filter_map(lowest_offset).min();
    lowest.unwrap_or(0).clamp(-512, 0).unsigned_abs()
}
