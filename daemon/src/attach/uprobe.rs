use std::{num::NonZeroU32, path::Path};

use aya::programs::{
    ProbeKind, ProgramError, UProbe, UProbeError,
    uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeScope},
};
use bpf::Probed;
use bpfapp_api::Uprobe;

use super::{
    Finder, Found, NewLink, Refusal, all,
    binary::{Binary, Site},
};

#[derive(Clone)]
struct Instruction {
    side: ProbeKind,
    function: Option<String>,
    offset: u64,
}

pub fn find(finder: &mut Finder, side: ProbeKind, uprobe: &Uprobe) -> Found {
    let site = Instruction { side, function: uprobe.function.clone(), offset: uprobe.offset };
    all(Binary::find(finder, &uprobe.code)?.into_iter().map(|binary| (binary, site.clone())))
}

impl Site for Instruction {
    fn identity(&self) -> String {
        format!("{} {}", self.offset, self.function.as_deref().unwrap_or_default())
    }

    fn attach(
        &self,
        program: &Path,
        binary: &Binary,
        probed: &Probed<'_>,
    ) -> Result<NewLink, Refusal> {
        let location = match &self.function {
            Some(function) => UProbeAttachLocation::SymbolOffset(function, self.offset),
            None => UProbeAttachLocation::AbsoluteOffset(self.offset),
        };
        let point = UProbeAttachPoint { location, cookie: Some(probed.cookie) };
        let scope = (probed.pid.and_then(NonZeroU32::new))
            .map_or(UProbeScope::AllProcesses, UProbeScope::OneProcess);
        let mut program = UProbe::from_pin(program, self.side)?;
        let link = program.attach(point, probed.file, scope).map_err(|error| match error {
            ProgramError::UProbeError(UProbeError::SymbolError { symbol, error }) => {
                Refusal::NoTarget(format!(
                    "no function {symbol:?} in {binary}: {error}\n  correct the name, or give an offset"
                ))
            }
            _ => error.into(),
        })?;
        Ok(NewLink::Aya(program.take_link(link)?.try_into()?))
    }
}
