//! The BTF of a segment: a type for each of its functions.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;

use bpfapp_fuse::{Function, Origin};
use libbpf_sys::{BTF_FUNC_GLOBAL, BTF_FUNC_STATIC};

use super::members::Members;
use crate::Hook;
use crate::btf::Btf;

pub struct Types {
    pub btf: OwnedFd,
    /// The start and the type id of each function.
    pub functions: Vec<[u32; 2]>,
}

/// Gives `None` for a segment of one function, which loads quicker without BTF.
pub fn describe(functions: &[Function], members: &Members) -> io::Result<Option<Types>> {
    if functions.len() == 1 {
        return Ok(None);
    }
    let mut btf = Btf::empty()?;
    let takes_context = btf.add_prototype(Some(match members.hook {
        Hook::Xdp => c"xdp_md",
        Hook::Tc => c"__sk_buff",
    }))?;
    let unknown = btf.add_prototype(None)?;
    // How far the ids of each merged BTF have moved. Applications often share an object.
    let mut shifts = HashMap::<&[u8], u32>::new();

    let mut described = Vec::new();
    for function in functions {
        let type_id = match function.origin {
            Origin::Chain => {
                btf.add_function(&identifier(members.name()), BTF_FUNC_GLOBAL, takes_context)?
            }
            Origin::Member(member) => {
                let name = identifier(&members.blueprints[member].header.name);
                btf.add_function(&name, BTF_FUNC_GLOBAL, takes_context)?
            }
            Origin::Subprogram { member, start } => {
                let blueprint = &members.blueprints[member];
                match blueprint.functions.iter().find(|f| f[0] as usize == start) {
                    Some(&[_, own_id]) => {
                        if !shifts.contains_key(blueprint.btf.as_slice()) {
                            shifts
                                .insert(&blueprint.btf, btf.append(&Btf::parse(&blueprint.btf)?)?);
                        }
                        own_id + shifts[blueprint.btf.as_slice()]
                    }
                    // The verifier follows each call to a static function, whatever its type says.
                    None => btf.add_function("subprogram", BTF_FUNC_STATIC, unknown)?,
                }
            }
        };
        described.push([function.start as u32, type_id]);
    }
    Ok(Some(Types { btf: btf.load()?, functions: described }))
}

/// BTF takes only C identifiers, and on older kernels only short ones.
fn identifier(name: &str) -> String {
    let keep = |(at, c): (usize, char)| {
        let allowed = c.is_ascii_alphabetic() || at > 0 && c.is_ascii_digit();
        if allowed { c } else { '_' }
    };
    name.chars().take(100).enumerate().map(keep).collect()
}
