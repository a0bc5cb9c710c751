//! BTF held by libbpf: an object's, the kernel's, or one being put together.
#![expect(unsafe_code, reason = "libbpf-rs cannot build BTF, or read a module's")]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;

use bpf::check;
use libbpf_sys as c;

pub struct Btf(NonNull<c::btf>);

fn type_id(result: c_int) -> io::Result<u32> {
    check(result).map(|id| id as u32)
}

impl Btf {
    /// # Safety
    /// `btf` has just come from one of libbpf's constructors.
    unsafe fn own(btf: *mut c::btf) -> io::Result<Self> {
        NonNull::new(btf).map(Self).ok_or_else(io::Error::last_os_error)
    }

    pub fn empty() -> io::Result<Self> {
        // SAFETY: a constructor.
        unsafe { Self::own(c::btf__new_empty()) }
    }

    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        // SAFETY: a constructor, which copies the slice.
        unsafe { Self::own(c::btf__new(bytes.as_ptr().cast(), bytes.len() as u32)) }
    }

    /// Parses megabytes, so call it only when there is no other way.
    pub fn kernel() -> io::Result<Self> {
        // SAFETY: a constructor.
        unsafe { Self::own(c::btf__load_vmlinux_btf()) }
    }

    /// Asks `test` about each module of this kernel BTF, until it has an answer. Gives that with
    /// the id of the module's BTF.
    pub fn find_in_modules<T>(&self, test: impl Fn(&Self) -> Option<T>) -> Option<(u32, T)> {
        bpf::btf_ids().find_map(|id| {
            let info = bpf::btf_info(bpf::btf_by_id(id).ok()?.as_raw_fd()).ok()?;
            // The kernel's own comes first.
            if info.kernel_btf == 0 || id == 1 {
                return None;
            }
            // SAFETY: a constructor. The result refers to `self`, and is dropped first.
            let module =
                unsafe { Self::own(c::btf__load_from_kernel_by_id_split(id, self.0.as_ptr())) };
            Some((id, test(&module.ok()?)?))
        })
    }

    pub fn find(&self, name: &str, kind: u32) -> Option<u32> {
        let name = CString::new(name).ok()?;
        // SAFETY: the BTF is live and the name is a C string.
        type_id(unsafe { c::btf__find_by_name_kind(self.0.as_ptr(), name.as_ptr(), kind) }).ok()
    }

    pub fn size_of(&self, id: u32) -> Option<u32> {
        // SAFETY: the BTF is live, and libbpf checks the id.
        unsafe {
            c::btf__type_by_id(self.0.as_ptr(), id).as_ref()?;
            c::btf__resolve_size(self.0.as_ptr(), id).try_into().ok()
        }
    }

    /// The offset in bytes of each member. Gives `None` if `id` is not a struct.
    pub fn members(&self, id: u32) -> Option<BTreeMap<String, usize>> {
        // SAFETY: libbpf returns null or a checked type, which if it is a struct is followed by as
        // many members as it says, each with a valid name.
        unsafe {
            let found = c::btf__type_by_id(self.0.as_ptr(), id);
            let info = found.as_ref().filter(|it| it.info >> 24 & 0x1f == c::BTF_KIND_STRUCT)?.info;
            let members = std::slice::from_raw_parts(
                found.add(1).cast::<c::btf_member>(),
                info as usize & 0xffff,
            );
            let member = |member: &c::btf_member| {
                let name = CStr::from_ptr(c::btf__name_by_offset(self.0.as_ptr(), member.name_off));
                (name.to_string_lossy().into(), (member.offset & 0xff_ffff) as usize / 8)
            };
            Some(members.iter().map(member).collect())
        }
    }

    /// Gives `None` if `id` is not a function.
    pub fn function_name(&self, id: u32) -> Option<&str> {
        // SAFETY: libbpf returns null, or pointers that hold until the BTF changes.
        unsafe {
            let found = c::btf__type_by_id(self.0.as_ptr(), id).as_ref()?;
            let name = c::btf__name_by_offset(self.0.as_ptr(), found.name_off);
            let is_function = found.info >> 24 & 0x1f == c::BTF_KIND_FUNC;
            (is_function && !name.is_null()).then(|| CStr::from_ptr(name).to_str().ok())?
        }
    }

    /// Copies all the types of `other`, and gives the number to add to their ids.
    pub fn append(&mut self, other: &Self) -> io::Result<u32> {
        // SAFETY: both are live, and they are two.
        Ok(type_id(unsafe { c::btf__add_btf(self.0.as_ptr(), other.0.as_ptr()) })? - 1)
    }

    /// Adds the prototype `int (struct CONTEXT *)`, or `int (void)`.
    pub fn add_prototype(&mut self, context: Option<&CStr>) -> io::Result<u32> {
        let btf = self.0.as_ptr();
        // SAFETY: the BTF is live and the names are C strings.
        unsafe {
            let signed = c::BTF_INT_SIGNED as c_int;
            let int = check(c::btf__add_int(btf, c"int".as_ptr(), 4, signed))?;
            let Some(context) = context else {
                return type_id(c::btf__add_func_proto(btf, int));
            };
            // The verifier knows a context by its name alone.
            let context = check(c::btf__add_struct(btf, context.as_ptr(), 0))?;
            let pointer = check(c::btf__add_ptr(btf, context))?;
            let prototype = type_id(c::btf__add_func_proto(btf, int))?;
            check(c::btf__add_func_param(btf, c"ctx".as_ptr(), pointer))?;
            Ok(prototype)
        }
    }

    pub fn add_function(&mut self, name: &str, linkage: u32, prototype: u32) -> io::Result<u32> {
        let (name, prototype) = (CString::new(name)?, prototype as c_int);
        // SAFETY: the BTF is live and the name is a C string.
        type_id(unsafe { c::btf__add_func(self.0.as_ptr(), name.as_ptr(), linkage, prototype) })
    }

    pub fn load(&self) -> io::Result<OwnedFd> {
        let mut size = 0;
        // SAFETY: libbpf returns null, or `size` bytes that hold until the BTF changes.
        let bytes = unsafe {
            let start = c::btf__raw_data(self.0.as_ptr(), &mut size);
            if start.is_null() {
                return Err(io::Error::last_os_error());
            }
            std::slice::from_raw_parts(start.cast(), size as usize)
        };
        bpf::load_btf(bytes)
    }
}

impl Drop for Btf {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        unsafe { c::btf__free(self.0.as_ptr()) }
    }
}
