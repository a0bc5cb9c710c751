//! The raw calls that the tests need and libbpf-rs lacks.
#![expect(unsafe_code, reason = "calls libbpf's C interface")]

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::ptr;

use bpfapp_fuse::Instruction;
use bpfapp_loader::Hook;
use libbpf_sys as c;

const SKB_SIZE: usize = 192;
/// The fields of `struct __sk_buff` that a program may set and a test run takes: `mark`,
/// `priority` and `cb`.
const SKB_FIELDS: [std::ops::Range<usize>; 3] = [8..12, 32..36, 48..68];

/// What one program leaves to the next.
#[derive(Clone, Debug, PartialEq)]
pub struct Packet {
    pub bytes: Vec<u8>,
    skb: [u8; SKB_SIZE],
}

impl Packet {
    pub fn new(bytes: Vec<u8>) -> Self {
        let skb = [0; SKB_SIZE];
        Self { bytes, skb }
    }

    /// Runs a program on the packet with `BPF_PROG_TEST_RUN`, and gives its verdict.
    pub fn run(&mut self, hook: Hook, program: impl AsFd) -> i32 {
        let (mut bytes, mut skb) = (vec![0u8; self.bytes.len() + 256], [0u8; SKB_SIZE]);
        let mut options = c::bpf_test_run_opts {
            sz: size_of::<c::bpf_test_run_opts>(),
            data_in: self.bytes.as_ptr().cast(),
            data_size_in: self.bytes.len() as u32,
            data_out: bytes.as_mut_ptr().cast(),
            data_size_out: bytes.len() as u32,
            ..Default::default()
        };
        if hook == Hook::Tc {
            (options.ctx_in, options.ctx_size_in) = (self.skb.as_ptr().cast(), SKB_SIZE as u32);
            (options.ctx_out, options.ctx_size_out) = (skb.as_mut_ptr().cast(), SKB_SIZE as u32);
        }
        // SAFETY: each pointer comes with its buffer's length.
        let result =
            unsafe { c::bpf_prog_test_run_opts(program.as_fd().as_raw_fd(), &mut options) };
        assert_eq!(result, 0, "test run: {}", io::Error::last_os_error());
        bytes.truncate(options.data_size_out as usize);
        self.bytes = bytes;
        for field in SKB_FIELDS {
            self.skb[field.clone()].copy_from_slice(&skb[field]);
        }
        options.retval as i32
    }
}

/// The program type and the expected attach type.
pub fn types(hook: Hook) -> (u32, u32) {
    match hook {
        Hook::Xdp => (c::BPF_PROG_TYPE_XDP, c::BPF_XDP),
        Hook::Tc => (c::BPF_PROG_TYPE_SCHED_CLS, 0),
    }
}

pub fn load(hook: Hook, code: &[Instruction]) -> OwnedFd {
    let (program_type, expected_attach_type) = types(hook);
    let mut options = c::bpf_prog_load_opts {
        sz: size_of::<c::bpf_prog_load_opts>(),
        expected_attach_type,
        ..Default::default()
    };
    let (license, start) = (c"GPL".as_ptr(), code.as_ptr().cast());
    // SAFETY: `Instruction` has the layout of `bpf_insn`, and the descriptor is new.
    unsafe {
        let fd =
            c::bpf_prog_load(program_type, ptr::null(), license, start, code.len(), &mut options);
        assert!(fd >= 0, "{}: {code:?}", io::Error::last_os_error());
        OwnedFd::from_raw_fd(fd)
    }
}

pub fn program_info(program: impl AsFd) -> c::bpf_prog_info {
    let (mut info, mut size) = (c::bpf_prog_info::default(), size_of::<c::bpf_prog_info>() as u32);
    // SAFETY: the kernel writes at most `size` bytes.
    let result =
        unsafe { c::bpf_prog_get_info_by_fd(program.as_fd().as_raw_fd(), &mut info, &mut size) };
    assert_eq!(result, 0);
    info
}

/// The major and minor version of the running kernel.
pub fn version() -> (u32, u32) {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    let mut next = || numbers.next().unwrap().parse().unwrap();
    (next(), next())
}

/// Most kernels keep connection tracking in a module. Where it is built in there may be no
/// modprobe, and where it is missing the test that needs it says so.
pub fn load_conntrack() {
    let _ = std::process::Command::new("modprobe").arg("nf_conntrack").output();
}
