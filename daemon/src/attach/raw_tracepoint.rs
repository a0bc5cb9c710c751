use std::path::Path;

use aya::programs::RawTracePoint;

use super::{NewLink, Point, Refusal, errno};

pub struct RawTracepoint(pub String);

impl Point for RawTracepoint {
    fn identity(&self) -> String {
        self.0.clone()
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let mut program = RawTracePoint::from_pin(program)?;
        let link = program.attach(&self.0).map_err(|error| match errno(&error) {
            Some(libc::ENOENT) => Refusal::NoTarget(
                "this kernel has no such tracepoint\n  name it with no category, as in sched_switch".into(),
            ),
            Some(libc::EINVAL) => Refusal::Final("the program reads more arguments than this tracepoint has".into()),
            _ => error.into(),
        })?;
        Ok(NewLink::Aya(program.take_link(link)?.into()))
    }
}
