//! fentry and fexit. The program was loaded for its function, so attaching names none.

use std::path::Path;

use aya::programs::{FEntry, FExit, ProbeKind, links::FdLink};

use super::Refusal;

pub fn attach(program: &Path, side: ProbeKind) -> Result<FdLink, Refusal> {
    match side {
        ProbeKind::Entry => {
            let mut program = FEntry::from_pin(program)?;
            let link = program.attach()?;
            Ok(program.take_link(link)?.into())
        }
        ProbeKind::Return => {
            let mut program = FExit::from_pin(program)?;
            let link = program.attach()?;
            Ok(program.take_link(link)?.into())
        }
    }
}
