//! A real etcd and kube-apiserver in a test's namespaces, and nodes that run beside them.

mod api;
mod control_plane;
mod server;

pub use api::{Api, Watch};
pub use control_plane::{ADDRESS, ControlPlane, Write};
pub use server::Server;
