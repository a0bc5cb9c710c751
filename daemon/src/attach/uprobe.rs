use std::{num::NonZeroU32, path::Path};

use aya::programs::{
    ProbeKind, ProgramError, UProbe, UProbeError,
    uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeScope},
};
use bpfapp_api::Uprobe;

use super::{Finder, Found, NewLink, Point, Refusal, all, binary::Binary};
use crate::cgroups::Cgroup;

struct Instruction {
    binary: Binary,
    side: ProbeKind,
    function: Option<String>,
    offset: u64,
}

pub fn find(finder: &mut Finder, side: ProbeKind, uprobe: &Uprobe) -> Found {
    let Uprobe { code, function, offset } = uprobe;
    let binaries = Binary::find(finder, code)?.into_iter();
    all(binaries.map(|binary| Instruction {
        binary,
        side,
        function: function.clone(),
        offset: *offset,
    }))
}

pub fn check_kernel() -> Result<(), Refusal> {
    if Path::new("/sys/bus/event_source/devices/uprobe").exists() {
        return Ok(());
    }
    Err(Refusal::NoTarget("this kernel has no uprobes\n  it needs CONFIG_UPROBE_EVENTS".into()))
}

impl Point for Instruction {
    fn identity(&self) -> String {
        let function = self.function.as_deref().unwrap_or_default();
        format!("{} {} {function}", self.binary.identity(), self.offset)
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        check_kernel()?;
        let location = match &self.function {
            Some(function) => UProbeAttachLocation::SymbolOffset(function, self.offset),
            None => UProbeAttachLocation::AbsoluteOffset(self.offset),
        };
        let point = UProbeAttachPoint { location, cookie: self.binary.cookie() };
        let scope = (self.binary.pid().and_then(NonZeroU32::new))
            .map_or(UProbeScope::AllProcesses, UProbeScope::OneProcess);
        let (mut program, file) = (UProbe::from_pin(program, self.side)?, self.binary.open()?);
        let link = program.attach(point, file.path(), scope).map_err(|error| match error {
            ProgramError::UProbeError(UProbeError::SymbolError { symbol, error }) => {
                Refusal::NoTarget(format!(
                    "no function {symbol:?} in {}: {error}\n  correct the name, or give an offset",
                    self.binary
                ))
            }
            _ => error.into(),
        })?;
        Ok(NewLink::Aya(program.take_link(link)?.try_into()?))
    }

    fn cgroup(&self) -> Option<&Cgroup> {
        self.binary.cgroup.as_ref()
    }

    fn exists(&self) -> bool {
        self.binary.exists()
    }

    fn is_extra(&self) -> bool {
        self.binary.is_replaced
    }
}
