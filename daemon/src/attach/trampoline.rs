//! fentry and fexit. The program was loaded for its function, so attaching names none.

use std::path::Path;

use aya::programs::{FEntry, FExit, ProbeKind};

use super::{NewLink, Point, Refusal};

pub struct Trampoline {
    pub side: ProbeKind,
    pub function: String,
}

impl Point for Trampoline {
    fn identity(&self) -> String {
        self.function.clone()
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        match self.side {
            ProbeKind::Entry => {
                let mut program = FEntry::from_pin(program)?;
                let link = program.attach()?;
                Ok(NewLink::Aya(program.take_link(link)?.into()))
            }
            ProbeKind::Return => {
                let mut program = FExit::from_pin(program)?;
                let link = program.attach()?;
                Ok(NewLink::Aya(program.take_link(link)?.into()))
            }
        }
    }
}
