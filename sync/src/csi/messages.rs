//! The fields that we use of CSI 1.x and of the kubelet's plugin registration. The numbers are
//! theirs; a field that is left out is skipped when read.

use std::collections::HashMap;

use prost::Message;

/// What the kubelet learns from a socket in its registry.
#[derive(Clone, Message)]
pub struct PluginInfo {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub supported_versions: Vec<String>,
}

#[derive(Clone, Message)]
pub struct RegistrationStatus {
    #[prost(bool, tag = "1")]
    pub is_registered: bool,
    #[prost(string, tag = "2")]
    pub error: String,
}

#[derive(Clone, Message)]
pub struct Identity {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub version: String,
}

#[derive(Clone, Message)]
pub struct NodeInfo {
    #[prost(string, tag = "1")]
    pub node_id: String,
}

#[derive(Clone, Message)]
pub struct NodeCapabilities {
    #[prost(message, repeated, tag = "1")]
    pub capabilities: Vec<NodeCapability>,
}

#[derive(Clone, Message)]
pub struct NodeCapability {
    #[prost(message, optional, tag = "1")]
    pub rpc: Option<Rpc>,
}

#[derive(Clone, Message)]
pub struct Rpc {
    #[prost(int32, tag = "1")]
    pub kind: i32,
}

impl Rpc {
    /// The driver applies a pod's `fsGroup`, and the kubelet leaves the files alone.
    pub const VOLUME_MOUNT_GROUP: Self = Self { kind: 6 };
}

#[derive(Clone, Message)]
pub struct Publish {
    #[prost(string, tag = "4")]
    pub target_path: String,
    #[prost(message, optional, tag = "5")]
    pub capability: Option<VolumeCapability>,
    #[prost(bool, tag = "6")]
    pub read_only: bool,
    #[prost(map = "string, string", tag = "8")]
    pub context: HashMap<String, String>,
}

#[derive(Clone, Message)]
pub struct VolumeCapability {
    /// None for a block device.
    #[prost(message, optional, tag = "2")]
    pub mount: Option<Mount>,
}

#[derive(Clone, Message)]
pub struct Mount {
    #[prost(string, tag = "3")]
    pub group: String,
}

#[derive(Clone, Message)]
pub struct Unpublish {
    #[prost(string, tag = "2")]
    pub target_path: String,
}
