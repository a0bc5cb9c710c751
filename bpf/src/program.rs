//! Loading programs and their BTF.

use std::{
    ffi::{CStr, CString},
    io,
    os::fd::{BorrowedFd, OwnedFd, RawFd},
    ptr,
};

use bpfapp_fuse::Instruction;
use libbpf_sys as c;

use crate::{kernel_name, owned, raw_or_zero};

/// Where the verifier writes, and how much it says.
pub struct Log<'a> {
    pub level: u32,
    pub buffer: &'a mut [u8],
}

#[derive(Clone, Copy, Default)]
pub struct ProgramDefinition<'a> {
    pub name: &'a str,
    pub program_type: u32,
    pub attach_type: u32,
    pub flags: u32,
    pub license: &'a str,
    pub code: &'a [Instruction],
    /// Without it, `functions` and `lines` are left out.
    pub btf: Option<BorrowedFd<'a>>,
    /// As `struct bpf_func_info`: a start and a type id.
    pub functions: &'a [[u32; 2]],
    /// As `struct bpf_line_info`.
    pub lines: &'a [[u32; 4]],
    /// The kernel type to attach to, and the BTF of its module if it has one.
    pub target: (u32, Option<BorrowedFd<'a>>),
    /// The BTF of modules, indexed by the offset field of kfunc calls.
    pub modules: &'a [RawFd],
}

pub fn load_btf(bytes: &[u8]) -> io::Result<OwnedFd> {
    let start = bytes.as_ptr().cast();
    // SAFETY: the pointer and length are a slice's, and the descriptor is new.
    unsafe { owned(c::bpf_btf_load(start, bytes.len(), ptr::null_mut())) }
}

pub fn load_program(program: &ProgramDefinition, mut log: Option<Log>) -> io::Result<OwnedFd> {
    let mut options =
        c::bpf_prog_load_opts { sz: size_of::<c::bpf_prog_load_opts>(), ..Default::default() };
    if let Some(log) = &mut log {
        options.log_level = log.level;
        options.log_size = log.buffer.len() as u32;
        options.log_buf = log.buffer.as_mut_ptr().cast();
    }
    options.expected_attach_type = program.attach_type;
    options.prog_flags = program.flags;
    options.attach_btf_id = program.target.0;
    options.attach_btf_obj_fd = raw_or_zero(program.target.1);
    if !program.modules.is_empty() {
        options.fd_array = program.modules.as_ptr();
    }
    if program.btf.is_some() && !program.functions.is_empty() {
        options.prog_btf_fd = raw_or_zero(program.btf);
        options.func_info = program.functions.as_ptr().cast();
        options.func_info_cnt = program.functions.len() as u32;
        options.func_info_rec_size = size_of::<[u32; 2]>() as u32;
        options.line_info = program.lines.as_ptr().cast();
        options.line_info_cnt = program.lines.len() as u32;
        options.line_info_rec_size = size_of::<[u32; 4]>() as u32;
    }
    let (name, license) = (kernel_name(program.name), CString::new(program.license)?);
    // SAFETY: each pointer comes with its slice's length and outlives the call, `Instruction` has
    // the layout of `bpf_insn`, and the descriptor is new.
    unsafe {
        owned(c::bpf_prog_load(
            program.program_type,
            name.as_ptr().cast(),
            license.as_ptr(),
            program.code.as_ptr().cast(),
            program.code.len(),
            &mut options,
        ))
    }
}

pub fn program_type_name(program_type: u32) -> &'static str {
    // SAFETY: libbpf returns null or a string constant.
    let name = unsafe {
        let name = c::libbpf_bpf_prog_type_str(program_type);
        (!name.is_null()).then(|| CStr::from_ptr(name))
    };
    name.and_then(|name| name.to_str().ok()).unwrap_or("unknown")
}
