use std::{collections::BTreeSet, ffi::CString, fs, io, path::Path};

use super::{
    NewLink, Point, Refusal, matcher, needing,
    tracepoint::{TRACEFS, mount_tracefs},
};

pub struct Functions {
    pub returns: bool,
    /// Names and globs.
    pub functions: Vec<String>,
}

impl Point for Functions {
    fn identity(&self) -> String {
        self.functions.join(" ")
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        mount_tracefs()?;
        let list = format!("{TRACEFS}/available_filter_functions");
        let traceable = fs::read_to_string(&list).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Refusal::NoTarget(
                "this kernel has no multi-kprobes\n  it needs CONFIG_FPROBE".into(),
            ),
            _ => error.into(),
        })?;
        let is_wanted = matcher(&self.functions);
        // A module's name may follow the function's.
        let names = traceable.lines().filter_map(|line| line.split(' ').next());
        let names: BTreeSet<_> =
            names.filter(|name| !name.starts_with("__ftrace_invalid") && is_wanted(name)).collect();
        for pattern in self.functions.chunks(1) {
            if !names.iter().copied().any(matcher(pattern)) {
                let message =
                    format!("this kernel has no function {:?}\n  {list} lists them", pattern[0]);
                return Err(Refusal::NoTarget(message));
            }
        }
        let names = names.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let link = bpf::link_kernel_functions(&bpf::open_pin(program)?, &names, self.returns);
        link.map(NewLink::Raw).map_err(|error| needing((5, 18), "multi-kprobes", error))
    }
}
