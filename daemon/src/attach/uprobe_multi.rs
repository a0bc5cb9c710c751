use std::path::Path;

use bpf::Probed;
use bpfapp_api::UserCode;

use super::{
    Finder, Found, NewLink, Refusal, all,
    binary::{Binary, Site},
    matcher, needing,
};

#[derive(Clone)]
struct Functions {
    returns: bool,
    /// Names and globs.
    functions: Vec<String>,
}

pub fn find(finder: &mut Finder, returns: bool, code: &UserCode, functions: &[String]) -> Found {
    let site = Functions { returns, functions: functions.into() };
    all(Binary::find(finder, code)?.into_iter().map(|binary| (binary, site.clone())))
}

impl Site for Functions {
    fn identity(&self) -> String {
        self.functions.join(" ")
    }

    fn attach(
        &self,
        program: &Path,
        binary: &Binary,
        probed: &Probed<'_>,
    ) -> Result<NewLink, Refusal> {
        let (file, mut offsets) = (binary.read()?, Vec::new());
        for pattern in self.functions.chunks(1) {
            let found = file.functions(matcher(pattern))?;
            if found.is_empty() {
                let message =
                    format!("no function {:?} in {binary}\n  `readelf -s` lists them", pattern[0]);
                return Err(Refusal::NoTarget(message));
            }
            offsets.extend(found);
        }
        offsets.sort_unstable();
        offsets.dedup();
        let link =
            bpf::link_user_functions(&bpf::open_pin(program)?, probed, &offsets, self.returns);
        link.map(NewLink::Raw).map_err(|error| needing((6, 6), "multi-uprobes", error))
    }
}
