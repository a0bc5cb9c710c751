use std::path::Path;

use aya::programs::{KProbe, ProbeKind};

use super::{NewLink, Point, Refusal, errno};

pub struct Kprobe {
    pub side: ProbeKind,
    pub function: String,
    pub offset: u64,
}

impl Kprobe {
    pub fn on_syscall(side: ProbeKind, name: &str) -> Self {
        let architecture = match std::env::consts::ARCH {
            "x86_64" => "x64",
            "aarch64" => "arm64",
            "riscv64" => "riscv",
            other => other,
        };
        Self { side, function: format!("__{architecture}_sys_{name}"), offset: 0 }
    }
}

impl Point for Kprobe {
    fn identity(&self) -> String {
        format!("{}+{}", self.function, self.offset)
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let &Self { side, ref function, offset } = self;
        if !super::features::has_probes("kprobe") {
            let message = "this kernel has no kprobes\n  it needs CONFIG_KPROBE_EVENTS";
            return Err(Refusal::NoTarget(message.into()));
        }
        let mut program = KProbe::from_pin(program, side)?;
        let link = program.attach(function, offset).map_err(|error| match errno(&error) {
            Some(libc::ENOENT) => Refusal::NoTarget(
                "this kernel has no such function\n  /proc/kallsyms lists them".into(),
            ),
            Some(libc::EILSEQ) => Refusal::Failed("no instruction starts at that offset".into()),
            _ => error.into(),
        })?;
        Ok(NewLink::Aya(program.take_link(link)?.try_into()?))
    }
}
