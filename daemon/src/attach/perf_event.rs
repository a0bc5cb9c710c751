//! Sampling, with a link on each processor.

use std::path::Path;

use aya::{
    programs::perf_event::{self as perf, PerfEventConfig, PerfEventScope, SamplePolicy},
    util::online_cpus,
};
use bpfapp_api::{PerfEvent, Sampling};

use super::{Found, NewLink, Point, Refusal, all, errno};

struct Processor {
    event: PerfEvent,
    number: u32,
    /// Only the first keeps them, and so notices when one comes or goes.
    online: Option<Vec<u32>>,
}

pub fn find(event: PerfEvent) -> Found {
    let online = online_cpus().map_err(|(file, error)| format!("cannot read {file}: {error}"))?;
    let mut all_online = Some(online.clone());
    all(online.into_iter().map(|number| Processor { event, number, online: all_online.take() }))
}

impl Point for Processor {
    fn identity(&self) -> String {
        format!("{} on {}", self.event, self.number)
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let PerfEvent { is_hardware, number, sampling } = self.event;
        let pmu_type = if is_hardware {
            libbpf_sys::PERF_TYPE_HARDWARE
        } else {
            libbpf_sys::PERF_TYPE_SOFTWARE
        };
        let event = PerfEventConfig::Pmu { pmu_type, config: number };
        let policy = match sampling {
            Sampling::Frequency(frequency) => SamplePolicy::Frequency(frequency),
            Sampling::Period(period) => SamplePolicy::Period(period),
        };
        let scope = PerfEventScope::AllProcessesOneCpu { cpu: self.number };
        let mut program = perf::PerfEvent::from_pin(program)?;
        let link = program.attach(event, scope, policy, false).map_err(|error| match (errno(&error), sampling) {
            (Some(libc::ENOENT | libc::EOPNOTSUPP), _) => Refusal::NoTarget(
                "this machine cannot sample that event\n  a virtual one often has only \"cpu-clock\"".into(),
            ),
            (Some(libc::EINVAL), Sampling::Frequency(_)) => Refusal::Failed(
                "the frequency is too high\n  lower it, or raise kernel.perf_event_max_sample_rate".into(),
            ),
            _ => error.into(),
        })?;
        Ok(NewLink::Aya(program.take_link(link)?.try_into()?))
    }

    fn exists(&self) -> bool {
        self.online.as_ref().is_none_or(|before| online_cpus().is_ok_and(|now| now == *before))
    }
}
