//! Where a program is to be attached. The keys of a link depend on the program's kind.

mod group;
pub(crate) mod hooks;
mod input;
pub(crate) mod kernel;
pub(crate) mod namespace;
mod netns;
pub(crate) mod network;
mod target;
mod user;

use bpfapp_object::{Object, Program};
pub use group::Group;
use hooks::Hook;
pub use hooks::example_link;
use input::Input;
pub use kernel::{PerfEvent, Sampling};
pub use namespace::{NamespaceHook, Netfilter};
pub use netns::Netns;
pub use network::{DEFAULT_PRIORITY, NetworkHook, NetworkLink, XdpMode};
use serde::{Deserialize, Serialize};
pub use target::Target;
pub use user::{Uprobe, UserCode};

use crate::{
    Fault, Origin,
    tree::{Field, Node, Value},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub origin: Origin,
    /// Having no target is no fault.
    pub optional: bool,
    pub target: Target,
}

impl Link {
    /// The link `{}`, if the program's section names its whole target.
    pub(crate) fn implied(origin: &Origin, program: &Program, object: &Object) -> Option<Self> {
        program.target.as_ref()?;
        let empty =
            Node { origin: origin.clone(), span: 0..0, value: Value::Table(Default::default()) };
        Self::read(&empty, program, object).ok()
    }

    pub(crate) fn read(node: &Node, program: &Program, object: &Object) -> Result<Self, Fault> {
        let (origin, kind) = (&node.origin, &program.kind);
        let Hook { keys, read, .. } = Hook::of(kind).ok_or_else(|| {
            origin.fault(format!(
                "{} is a {kind} program, which bpfapp can load but not attach\n  remove its links",
                program.name
            ))
        })?;
        let fields =
            node.fields(format_args!("a link of {kind} program {}", program.name), &keys)?;
        Ok(Self {
            origin: origin.clone(),
            optional: fields.read("optional", Field::boolean)?.unwrap_or(false),
            target: read(Input {
                origin,
                fields,
                kind,
                object,
                section_target: program.target.as_deref(),
            })?,
        })
    }
}
