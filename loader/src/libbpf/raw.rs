//! The steps of a libbpf load that libbpf-rs does not wrap.
#![expect(unsafe_code, reason = "calls libbpf's C interface")]

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::{ptr, slice};

use bpf::{ProgramDefinition, check};
use bpfapp_fuse::Instruction;
use libbpf_rs::{AsRawLibbpf, OpenMap, OpenMapMut, OpenObject, OpenProgram};
use libbpf_sys as c;

/// Forgets a pin-by-name, so that libbpf neither reuses nor makes a pin.
pub fn clear_pin_path(map: &mut OpenMapMut) {
    // SAFETY: the map is live, and a null path is allowed and cannot fail.
    unsafe { c::bpf_map__set_pin_path(map.as_libbpf_object().as_ptr(), ptr::null()) };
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

/// The BTF of a prepared object, if it has any that the kernel accepted.
pub fn btf(object: &OpenObject) -> Option<BorrowedFd<'_>> {
    // SAFETY: the object is live, and keeps its BTF and that descriptor.
    unsafe {
        let btf = c::bpf_object__btf(object.as_libbpf_object().as_ptr());
        let fd = check(c::btf__fd(btf.as_ref()?)).ok()?;
        Some(BorrowedFd::borrow_raw(fd))
    }
}

/// What a prepared program knows of itself.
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
