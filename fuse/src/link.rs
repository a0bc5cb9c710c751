//! Lays out the instructions of one segment.

use crate::inline::CONTEXT_SLOT;
use crate::instruction::{FRAME_POINTER, Instruction, TAIL_CALL_HELPER, distance, op, pseudo};
use crate::plan::{Form, Placed};
use crate::{Hook, Plan};

/// The number by which linked code names the chain's own program array. That array needs two
/// slots for each member.
pub const SEGMENT_ARRAY: i32 = 0;

const XDP_DROP: i32 = 1;
const TC_UNSPEC: i32 = -1;
const TC_SHOT: i32 = 2;
/// The result of a failed call to a separate member. The drop verdict would not do, since a member
/// may proceed on it.
const NOT_REACHED: i32 = i32::MIN + 0x0bad_ca11;

const SAVE_CONTEXT: Instruction =
    Instruction::new(op::STX | op::MEM | op::DW, FRAME_POINTER, 1, -CONTEXT_SLOT, 0);
const RESTORE_CONTEXT: Instruction =
    Instruction::new(op::LDX | op::MEM | op::DW, 1, FRAME_POINTER, -CONTEXT_SLOT, 0);

/// The slot of the program array that must hold a [`crate::Placement::Separate`] member.
pub fn member_slot(member: usize) -> u32 {
    2 * member as u32 + 1
}

fn segment_slot(first_member: usize) -> u32 {
    2 * first_member as u32
}

/// One segment, ready to load.
#[derive(Clone, Debug)]
pub struct Linked {
    pub code: Vec<Instruction>,
    /// In the order of their starts.
    pub functions: Vec<Function>,
    /// The slot of the program array that must hold it. The first segment has none.
    pub slot: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub start: usize,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The segment's entry.
    Chain,
    /// Runs this member. It must be declared a global function that takes the context.
    Member(usize),
    /// The subprogram that begins at `start` in the member's own code.
    Subprogram { member: usize, start: usize },
}

impl Plan {
    pub fn link(&self, segment: usize) -> Linked {
        let members = self.segments()[segment].clone();
        let mut linked = Linked {
            code: Vec::new(),
            functions: Vec::new(),
            slot: (segment > 0).then(|| segment_slot(members.start)),
        };
        let drop = match self.hook {
            Hook::Xdp => XDP_DROP,
            Hook::Tc => TC_SHOT,
        };
        let last = self.members.len() - 1;

        linked.begin(Origin::Chain);
        if members.start != last {
            linked.code.push(SAVE_CONTEXT);
        }
        let mut references = Vec::new();
        for index in members.clone() {
            let placed = &self.members[index];
            references.push(linked.run(placed, drop));
            let proceed_on = &placed.member.proceed_on;
            match (self.hook, &placed.form) {
                _ if index != last => {
                    linked.exit_unless(proceed_on);
                    linked.code.push(RESTORE_CONTEXT);
                }
                (Hook::Tc, _) => {
                    linked.exit_unless(proceed_on);
                    linked.exit_with(TC_UNSPEC);
                }
                (Hook::Xdp, Form::Inlined(_)) => {}
                (Hook::Xdp, _) => linked.code.push(Instruction::EXIT),
            }
        }
        if members.end <= last {
            linked.tail_call(segment_slot(members.end), drop);
        }

        for (index, references) in members.zip(references) {
            linked.append_functions(index, &self.members[index], &references);
        }
        linked
    }
}

impl Linked {
    fn begin(&mut self, origin: Origin) {
        let start = self.code.len();
        self.functions.push(Function { start, origin });
    }

    /// Emits what leaves the member's verdict in r0. Gives the references to its functions, each
    /// as a place here and the function's start in the member.
    fn run(&mut self, placed: &Placed, drop: i32) -> Vec<(usize, usize)> {
        let here = self.code.len();
        if let Form::Inlined(body) = &placed.form {
            self.code.extend(&body.code);
            let moved = |&(at, start)| (here + at, start);
            return body.references.iter().map(moved).collect();
        }
        self.code.push(Instruction::call(pseudo::CALL, 0));
        if let Form::Separate = placed.form {
            self.code.push(test_verdict(op::JNE, NOT_REACHED, 2));
            self.exit_with(drop);
        }
        vec![(here, 0)]
    }

    /// Emits the member's functions that were not inlined, and points `references` at them.
    fn append_functions(&mut self, member: usize, placed: &Placed, references: &[(usize, usize)]) {
        let here = self.code.len();
        let functions = &placed.profile.functions;
        let skipped = match placed.form {
            Form::Inlined(_) => functions[0].end,
            Form::Called | Form::Separate => {
                self.begin(Origin::Member(member));
                0
            }
        };
        let moved = |start| here + start - skipped;
        if let Form::Separate = placed.form {
            self.tail_call(member_slot(member), NOT_REACHED);
        } else {
            // They move as one block, so their calls to each other hold.
            self.code.extend(&placed.member.code[skipped..]);
            self.functions.extend(functions[1..].iter().map(|function| {
                let start = function.start;
                Function { start: moved(start), origin: Origin::Subprogram { member, start } }
            }));
        }
        for &(at, start) in references {
            self.code[at].immediate = distance(at, moved(start));
        }
    }

    /// The verifier deletes the tests whose outcome it knows, so a constant verdict costs nothing.
    fn exit_unless(&mut self, verdicts: &[i32]) {
        if verdicts.is_empty() {
            // The verifier refuses code that no jump leads to, but accepts a jump never taken.
            self.code.push(Instruction::set(1, 0));
            self.code.push(Instruction::new(op::JMP | op::JNE, 1, 0, 1, 0));
        }
        for (index, &verdict) in verdicts.iter().enumerate() {
            let offset = (verdicts.len() - index) as i16;
            self.code.push(test_verdict(op::JEQ, verdict, offset));
        }
        self.code.push(Instruction::EXIT);
    }

    fn exit_with(&mut self, verdict: i32) {
        self.code.extend([Instruction::set(0, verdict), Instruction::EXIT]);
    }

    /// Expects the context in r1.
    fn tail_call(&mut self, slot: u32, on_failure: i32) {
        self.code.extend(Instruction::wide_load(2, pseudo::MAP, SEGMENT_ARRAY, 0));
        self.code.extend([
            Instruction::set(3, slot as i32),
            Instruction::call(pseudo::HELPER, TAIL_CALL_HELPER),
        ]);
        self.exit_with(on_failure);
    }
}

/// Compares 32 bits: the kernel ignores the rest of r0, and programs leave anything there.
fn test_verdict(comparison: u8, verdict: i32, offset: i16) -> Instruction {
    Instruction::new(op::JMP32 | comparison, 0, 0, offset, verdict)
}
