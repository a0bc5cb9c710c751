//! Asking the kernel directly, so that no result rests on a contender's own word.
#![expect(unsafe_code, reason = "libbpf-rs has these calls only for programs that it loaded")]

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use anyhow::{Context, Result, ensure};
use libbpf_rs::{MapCore, MapFlags, MapHandle, Object, ObjectBuilder, Program};
use libbpf_sys::{bpf_prog_query_opts, bpf_test_run_opts};

use crate::sandbox;

#[derive(Clone, Copy)]
pub enum Hook {
    Xdp,
    Tcx,
}

impl Hook {
    /// The id of the first program on this hook of `ethN`.
    pub fn program_id(self, interface: usize) -> Result<Option<u32>> {
        let ifindex = sandbox::ifindex(interface)?.try_into()?;
        let mut id = 0;
        check(match self {
            // SAFETY: `id` outlives the call.
            Self::Xdp => unsafe {
                libbpf_sys::bpf_xdp_query_id(ifindex, libbpf_sys::XDP_FLAGS_DRV_MODE as _, &mut id)
            },
            Self::Tcx => {
                let mut query = bpf_prog_query_opts {
                    sz: size_of::<bpf_prog_query_opts>() as _,
                    prog_ids: &mut id,
                    ..Default::default()
                };
                query.__bindgen_anon_1.count = 1;
                // SAFETY: `prog_ids` has room for `count` ids, and outlives the call.
                unsafe {
                    libbpf_sys::bpf_prog_query_opts(
                        ifindex,
                        libbpf_sys::BPF_TCX_INGRESS,
                        &mut query,
                    )
                }
            }
        })
        .context("cannot query the hook")?;
        Ok((id != 0).then_some(id))
    }

    pub fn program(self, interface: usize) -> Result<OwnedFd> {
        let id = self.program_id(interface)?;
        Ok(Program::fd_from_id(
            id.with_context(|| format!("nothing is attached to eth{interface}"))?,
        )?)
    }

    /// Fails unless each of the first `interfaces` has a program.
    pub fn expect_programs(self, interfaces: usize) -> Result<()> {
        (0..interfaces).try_for_each(|interface| self.program(interface).map(drop))
    }
}

pub struct Run {
    pub verdict: u32,
    /// The mean for a packet, by the kernel's clock.
    pub nanoseconds: f64,
}

/// Runs an XDP program on a packet `repeat` times, and acts on no verdict.
pub fn test_run(program: BorrowedFd, packet: &[u8], repeat: u32) -> Result<Run> {
    let mut options = bpf_test_run_opts {
        sz: size_of::<bpf_test_run_opts>() as _,
        data_in: packet.as_ptr().cast(),
        data_size_in: packet.len().try_into()?,
        repeat: repeat.try_into()?,
        ..Default::default()
    };
    // SAFETY: `data_in` points to `data_size_in` bytes, and the other pointers are null.
    check(unsafe { libbpf_sys::bpf_prog_test_run_opts(program.as_raw_fd(), &mut options) })
        .context("cannot test-run the program")?;
    Ok(Run { verdict: options.retval, nanoseconds: options.duration.into() })
}

fn check(code: i32) -> io::Result<()> {
    if code < 0 { Err(io::Error::from_raw_os_error(-code)) } else { Ok(()) }
}

/// A counter program's count, over all CPUs.
pub fn count(map: &impl MapCore) -> Result<u64> {
    let values = map.lookup_percpu(&0u32.to_ne_bytes(), MapFlags::ANY)?.unwrap_or_default();
    ensure!(!values.is_empty(), "the counter has no entry");
    values.iter().map(|value| Ok(u64::from_ne_bytes(value.as_slice().try_into()?))).sum()
}

/// One of the benchmark's objects, loaded by libbpf in this process.
pub struct Loaded(Object);

impl Loaded {
    pub fn new(name: &str) -> Result<Self> {
        let object = ObjectBuilder::default().open_memory(&sandbox::read_object(name)?)?.load();
        Ok(Self(object.with_context(|| format!("cannot load {name}"))?))
    }

    pub fn program(&self, name: &str) -> Result<OwnedFd> {
        let program = self.0.progs().find(|program| program.name() == name);
        Ok(program.with_context(|| format!("no program {name}"))?.as_fd().try_clone_to_owned()?)
    }

    pub fn map(&self, name: &str) -> Result<MapHandle> {
        let map = self.0.maps().find(|map| map.name() == name);
        Ok(MapHandle::try_from(&map.with_context(|| format!("no map {name}"))?)?)
    }
}
