//! A real etcd and kube-apiserver in a test's namespaces, and nodes that run beside them.

mod api;
mod cluster;
mod control_plane;
mod node;
mod pod;
mod server;

pub use api::{Api, Watch};
pub use cluster::{Cluster, Report, collection_of, path_of};
pub use control_plane::{ADDRESS, ControlPlane, Write};
pub use node::Node;
pub use pod::Pod;
pub use server::Server;
