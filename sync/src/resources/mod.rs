//! The `bpfman.io/v1alpha1` resources. The comments on their fields are the CRDs' descriptions.

pub mod definitions;
pub mod links;
mod selector;
pub mod spec;
pub mod status;

use kube::api::{ApiResource, GroupVersionKind};
pub use selector::{Labels, Selector};

pub const GROUP: &str = "bpfman.io";
pub const VERSION: &str = "v1alpha1";

/// The label by which an administrator lets a namespace's applications run, and its value.
pub const TENANT_LABEL: (&str, &str) = ("bpfapp.org/applications", "allowed");
/// The label of all that bpfapp installs, and its value.
pub const OURS: (&str, &str) = ("app.kubernetes.io/managed-by", "bpfapp");

// bpfman-operator's own, so that its objects and its users' queries carry over.
pub const APPLICATION_FINALIZER: &str = "bpfman.io.operator/finalizer";
pub const APPLICATION_LABEL: &str = "bpfman.io/ownedByProgram";
pub const NODE_LABEL: &str = "kubernetes.io/hostname";

// A State's annotations. Unlike a label, one has room for any name.
pub const APPLICATION_ANNOTATION: &str = "bpfapp.org/application";
pub const UID_ANNOTATION: &str = "bpfapp.org/application-uid";
pub const NODE_ANNOTATION: &str = "bpfapp.org/node";
/// `GENERATION TIME`: the controller lets the node take that generation of a staged rollout.
pub const TURN_ANNOTATION: &str = "bpfapp.org/turn";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Cluster,
    Namespaced,
}

impl Scope {
    pub const BOTH: [Self; 2] = [Self::Cluster, Self::Namespaced];

    pub fn applications(self) -> ApiResource {
        self.resource("BpfApplication")
    }

    pub fn states(self) -> ApiResource {
        self.resource("BpfApplicationState")
    }

    pub fn state_finalizer(self) -> &'static str {
        match self {
            Self::Cluster => "bpfman.io.clbpfapplicationcontroller/finalizer",
            Self::Namespaced => "bpfman.io.nsbpfapplicationcontroller/finalizer",
        }
    }

    fn resource(self, kind: &str) -> ApiResource {
        let prefix = if self == Self::Cluster { "Cluster" } else { "" };
        ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, &format!("{prefix}{kind}")))
    }
}
