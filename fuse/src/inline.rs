//! Rewrites a member's entry function to run inside the chain's own function.

use crate::instruction::{FRAME_POINTER, Instruction, distance, op};

/// The chain keeps the context pointer in the top bytes of its frame. Members that must leave it
/// alone have their whole frame moved down. The verifier has shown that they touch nothing at or
/// above their frame pointer, so the slot is safe however they compute their addresses.
pub(crate) const CONTEXT_SLOT: i16 = 8;

#[derive(Debug, Default)]
pub(crate) struct Body {
    pub code: Vec<Instruction>,
    /// Each reference to a subprogram: its place here, and the subprogram's in the member.
    pub references: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Rewrite {
    /// Move the frame below the context slot.
    pub spare_context: bool,
    /// Turn each `exit` into a jump to the end of the body.
    pub catch_exits: bool,
}

/// Gives `None` if the frame cannot be moved, or a jump would no longer reach.
pub(crate) fn rewrite(entry: &[Instruction], how: Rewrite) -> Option<Body> {
    let mut source = entry.to_vec();
    let mut is_target = vec![false; entry.len()];
    for (at, instruction) in entry.iter().enumerate() {
        if let Some(target) = instruction.jump_target(at) {
            is_target[target] = true;
        }
    }

    let mut body = Body::default();
    let mut placed = Vec::with_capacity(entry.len() + 1);
    let mut jumps = Vec::new();
    for at in 0..entry.len() {
        let mut instruction = source[at];
        let here = body.code.len();
        placed.push(here);
        if how.catch_exits && instruction.is_exit() {
            if at + 1 < entry.len() {
                jumps.push((here, entry.len()));
                body.code.push(Instruction::jump(0));
            }
            continue;
        }
        if let Some(target) = instruction.jump_target(at) {
            jumps.push((here, target));
        }
        if let Some(target) = instruction.function_target(at) {
            body.references.push((here, target));
        }

        let mut correction = None;
        match frame_use(instruction).filter(|_| how.spare_context) {
            None => {}
            Some(FrameUse::Access) => {
                instruction.offset = instruction.offset.checked_sub(CONTEXT_SLOT)?;
            }
            Some(FrameUse::Address(register)) => match source[at + 1].added_to(register) {
                Some(offset) if !is_target[at + 1] => {
                    source[at + 1].immediate = offset.checked_sub(CONTEXT_SLOT.into())?;
                }
                _ => correction = Some(Instruction::add(register, (-CONTEXT_SLOT).into())),
            },
            Some(FrameUse::Other) => return None,
        }
        body.code.push(instruction);
        body.code.extend(correction);
    }
    placed.push(body.code.len());

    for (at, target) in jumps {
        body.code[at] = body.code[at].with_distance(distance(at, placed[target]))?;
    }
    Some(body)
}

enum FrameUse {
    /// A load or store at an offset from the frame pointer.
    Access,
    /// The frame pointer is copied or added to this register.
    Address(u8),
    Other,
}

fn frame_use(instruction: Instruction) -> Option<FrameUse> {
    const COPY: u8 = op::ALU64 | op::MOV | op::X;
    const ADD: u8 = op::ALU64 | op::ADD | op::X;
    let as_destination = instruction.destination() == FRAME_POINTER;
    let as_source = instruction.source() == FRAME_POINTER;
    Some(match (instruction.class(), as_destination, as_source) {
        (_, false, false) => return None,
        (op::LDX, false, true) | (op::ST | op::STX, true, false) => FrameUse::Access,
        (_, false, true) if matches!(instruction.code, COPY | ADD) && instruction.offset == 0 => {
            FrameUse::Address(instruction.destination())
        }
        _ => FrameUse::Other,
    })
}
