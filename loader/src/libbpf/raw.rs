//! The steps of a libbpf load that libbpf-rs does not wrap.
#![expect(unsafe_code, reason = "calls libbpf's C interface")]

use std::ffi::CString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::{ptr, slice};

use bpfapp_fuse::Instruction;
use libbpf_rs::{AsRawLibbpf, OpenMap, OpenMapMut, OpenObject, OpenProgram, OpenProgramMut};
use libbpf_sys as c;

use crate::sys::{self, Log, ProgramDefinition, check};

/// Forgets a pin-by-name, so that libbpf neither reuses nor makes a pin.
pub fn clear_pin_path(map: &mut OpenMapMut) {
    // SAFETY: the map is live, and a null path is allowed and cannot fail.
    unsafe { c::bpf_map__set_pin_path(map.as_libbpf_object().as_ptr(), ptr::null()) };
}

/// libbpf-rs has this call, but hides the error number that tells a missing function.
pub fn set_target(program: &mut OpenProgramMut, function: &str) -> io::Result<()> {
    let (program, function) = (program.as_libbpf_object().as_ptr(), CString::new(function)?);
    // SAFETY: the program is live and the name is a C string.
    check(unsafe { c::bpf_program__set_attach_target(program, 0, function.as_ptr()) }).map(drop)
}

/// Does all of a load but the programs: relocates them, and creates the BTF and the maps.
pub fn prepare(object: &mut OpenObject) -> io::Result<()> {
    // SAFETY: the object is live.
    check(unsafe { c::bpf_object__prepare(object.as_libbpf_object().as_ptr()) }).map(drop)
}

/// For a map of a prepared object.
pub fn map_descriptor(map: &OpenMap) -> io::Result<OwnedFd> {
    // SAFETY: the map is live, and its object keeps the descriptor open.
    unsafe { BorrowedFd::borrow_raw(check(c::bpf_map__fd(map.as_libbpf_object().as_ptr()))?) }
        .try_clone_to_owned()
}

/// Loads one program of a prepared object.
pub fn load_program(program: &OpenProgram, mut log: Option<Log>) -> io::Result<OwnedFd> {
    let options = sys::load_options(&mut log);
    let program = program.as_libbpf_object().as_ptr();
    // SAFETY: the program and the log are live, and libbpf does not keep the descriptor.
    unsafe { sys::owned(c::bpf_program__clone(program, &options)) }
}

/// As much of a prepared program as an image needs, less its name and licence.
pub fn definition<'a>(program: &'a OpenProgram) -> ProgramDefinition<'a> {
    /// # Safety
    /// `start` is null, or points to `count` values with the layout of `T` that last for `'a`.
    unsafe fn records<'a, T>(start: *const T, count: usize) -> &'a [T] {
        if start.is_null() {
            return &[];
        }
        // SAFETY: the caller vouches for it.
        unsafe { slice::from_raw_parts(start, count) }
    }

    let raw = program.as_libbpf_object().as_ptr();
    // SAFETY: the program owns these arrays, whose elements have the layouts cast to. libbpf
    // returns null for info records of any other size.
    unsafe {
        ProgramDefinition {
            program_type: c::bpf_program__type(raw),
            attach_type: c::bpf_program__expected_attach_type(raw),
            flags: c::bpf_program__flags(raw),
            code: records::<Instruction>(c::bpf_program__insns(raw).cast(), program.insn_cnt()),
            functions: records(
                c::bpf_program__func_info(raw).cast_const().cast(),
                c::bpf_program__func_info_cnt(raw) as usize,
            ),
            lines: records(
                c::bpf_program__line_info(raw).cast_const().cast(),
                c::bpf_program__line_info_cnt(raw) as usize,
            ),
            ..ProgramDefinition::default()
        }
    }
}
