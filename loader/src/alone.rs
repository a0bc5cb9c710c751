//! Loads a TC program as a chain of one, so that it is verified once when it has a hook to itself.

use std::os::fd::OwnedFd;

use bpf::ProgramDefinition;
use bpfapp_fuse::instruction::pseudo;
use bpfapp_fuse::{Hook, Member, Placement, Plan};

use crate::{Cause, Error, Subject, verifier};

/// Gives `None` if the program has to be loaded as it is, which is also how a refusal is explained.
pub fn load(
    subject: &Subject,
    program: &ProgramDefinition,
    proceed_on: &[i32],
) -> Result<Option<OwnedFd>, Error> {
    let member = Member {
        code: program.code.to_vec(),
        proceed_on: proceed_on.to_vec(),
        // It may throw an exception, which would pass the test of its verdict by.
        standalone: program.code.iter().any(|i| i.is_call(pseudo::KFUNC)),
        ..Member::default()
    };
    let linked = match Plan::new(Hook::Tc, vec![member]) {
        Ok(plan) if plan.placement(0) == Placement::Inlined => plan.link(0),
        _ => return Ok(None),
    };

    // The test of the verdict goes after the entry function, whose instructions keep their places.
    let growth = (linked.code.len() - program.code.len()) as u32;
    let moved_from = linked.functions.get(1).map_or(u32::MAX, |next| next.start as u32 - growth);
    let moved = |start: u32| if start >= moved_from { start + growth } else { start };
    let functions = program.functions.iter().map(|&[start, id]| [moved(start), id]);
    let lines = program.lines.iter().map(|&[start, a, b, c]| [moved(start), a, b, c]);
    let (functions, lines) = (&Vec::from_iter(functions), &Vec::from_iter(lines));
    let definition = ProgramDefinition { code: &linked.code, functions, lines, ..*program };
    match bpf::load_program(&definition, None) {
        // Only the log tells a lack of memory from a program that is too complex.
        Err(error) if Cause::of(&error) == Cause::Transient => {
            match verifier::load(subject, &definition) {
                Err(error) if error.cause == Cause::Transient => Err(error),
                loaded => Ok(loaded.ok()),
            }
        }
        loaded => Ok(loaded.ok()),
    }
}
