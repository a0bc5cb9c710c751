//! A complete install.

mod access;
mod node_options;
mod policy;
mod workloads;

use anyhow::Result;
use serde_json::{Value, json};

use crate::resources::{OURS, definitions};

/// Also the name of the DaemonSet, and of its role.
pub const NODE_ACCOUNT: &str = "bpfapp-node";
/// Its account, role, Deployment and Lease.
pub const CONTROLLER: &str = "bpfapp-controller";
/// The Role and the RoleBinding that the controller keeps in a namespace.
pub const GRANT: &str = "bpfapp-node-sources";

#[derive(clap::Args)]
pub struct Options {
    /// The image that has bpfapp-sync
    #[arg(long, default_value = concat!("localhost/bpfapp:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// Where the pods run
    #[arg(long, default_value = "bpfapp", value_parser = namespace)]
    namespace: String,
    /// Leave the CRDs to the controller, which keeps bpfman-operator's if they are there
    #[arg(long)]
    without_crds: bool,
    #[command(flatten)]
    node: node_options::NodeOptions,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let is_valid =
        crate::names::Key::new(None, text).is_valid() && text.len() <= 63 && !text.contains('.');
    is_valid.then(|| text.into()).ok_or("use up to 63 lower-case letters, digits and dashes")
}

pub fn to_yaml(options: &Options) -> Result<String> {
    let mut namespace = object("v1", "Namespace", None, &options.namespace, json!({}));
    // The node role's pods use the host's network and directories.
    namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "privileged".into();
    let definitions = if options.without_crds { Vec::new() } else { definitions::all() };
    let objects = [
        vec![namespace],
        definitions,
        access::all(&options.namespace),
        policy::all(&options.namespace),
        options.node.objects(),
        vec![workloads::nodes(options), workloads::controller(options)],
    ];
    let documents = objects
        .iter()
        .flatten()
        .map(|object| Ok(format!("---\n{}", serde_saphyr::to_string(object)?)));
    documents.collect()
}

fn object(
    version: &str,
    kind: &str,
    namespace: Option<&str>,
    name: &str,
    mut body: Value,
) -> Value {
    body["apiVersion"] = version.into();
    body["kind"] = kind.into();
    body["metadata"] = json!({ "name": name, "labels": { OURS.0: OURS.1 } });
    if let Some(namespace) = namespace {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}
