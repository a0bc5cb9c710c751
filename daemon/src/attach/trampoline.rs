//! The programs that were loaded for their target, so that attaching names none.

use std::path::Path;

use aya::programs::{BtfTracePoint, FEntry, FExit, Lsm};
use bpfapp_object::Kind;

use super::{NewLink, Point, Refusal};

pub struct Trampoline {
    pub kind: Kind,
    pub function: String,
}

impl Point for Trampoline {
    fn identity(&self) -> String {
        self.function.clone()
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        macro_rules! attach {
            ($type:ty) => {{
                let mut program = <$type>::from_pin(program)?;
                let link = program.attach()?;
                Ok(NewLink::Aya(program.take_link(link)?.into()))
            }};
        }
        match self.kind {
            Kind::Lsm if super::features::has_bpf_lsm() == Some(false) => Err(Refusal::NoTarget(
                "the BPF security module is off\n  add bpf to lsm= on the kernel command line"
                    .into(),
            )),
            Kind::Lsm => attach!(Lsm),
            Kind::BtfTracepoint => attach!(BtfTracePoint),
            Kind::Fexit => attach!(FExit),
            // aya has no type for fmod_ret, which attaches in the same way.
            _ => attach!(FEntry),
        }
    }
}
