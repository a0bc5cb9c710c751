//! A Node with no kubelet: a network namespace, `bpfappd` and `bpfapp-sync node`.

use std::{
    cell::RefCell,
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::Command,
};

use libbpf_rs::MapHandle;
use serde_json::{Value, json};

use super::{
    Api, Cluster, Server,
    cluster::{NAMESPACE, sync_command},
};
use crate::{Map, Outcome, Running, Status, Wire, eventually, files, ip, paths};

const PORT: u16 = 9436;

/// Its network namespace has its name. `eth0` leads to the API server and has its InternalIP, and
/// `wan0` is for the test's frames. Its daemon watches no files, unless it is the third.
pub struct Node {
    pub name: String,
    pub address: String,
    pub wire: Wire,
    pub sync: RefCell<Option<Server>>,
    pub daemon: RefCell<Option<Server>>,
    /// The credentials of its `bpfapp-sync`.
    pub kubeconfig: PathBuf,
    root: PathBuf,
    api: Api,
}

impl Node {
    pub(super) fn start(cluster: &Cluster, name: &str, number: u8) -> Self {
        let (gateway, address) = (format!("198.18.{number}.1"), format!("198.18.{number}.2"));
        ip(&format!("netns add {name}"));
        let wire = Wire::in_namespace(name, "wan0");
        ip(&format!("link add up-{name} up type veth peer name eth0 netns {name}"));
        ip(&format!("address add {gateway}/24 dev up-{name}"));
        for step in [
            "link set lo up",
            "link set eth0 up",
            &format!("address add {address}/24 dev eth0"),
            &format!("route add default via {gateway}"),
        ] {
            ip(&format!("-n {name} {step}"));
        }
        let status = json!({
            "addresses": [{ "type": "InternalIP", "address": address }],
            "conditions": [{ "type": "Ready", "status": "True" }],
        });
        cluster
            .api
            .create("/api/v1/nodes", &json!({ "metadata": { "name": name }, "status": status }));
        let kubeconfig = cluster.kubeconfig(NAMESPACE, "bpfapp-node", Some(name));
        let (sync, daemon) = Default::default();
        let root = cluster.path(&format!("node-{name}"));
        let node = Self {
            name: name.into(),
            address,
            wire,
            sync,
            daemon,
            kubeconfig,
            root,
            api: cluster.api,
        };
        // A new Node is tainted as not ready.
        node.patch(json!({ "spec": { "taints": null } }));
        files::put(
            node.path("etc/bpfapp/daemon.toml"),
            format!("watch = {}\naudit_interval = 1", number == 3),
        );
        node.start_daemon();
        node.start_sync();
        node
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/run/netns/{}", self.name)).arg(paths::program(program));
        command
            .arg("--root")
            .arg(&self.root)
            .env_remove("JOURNAL_STREAM")
            .env_remove("NOTIFY_SOCKET");
        command
    }

    pub fn start_daemon(&self) {
        self.daemon
            .replace(Some(Server::start(&mut self.command("bpfappd"), &self.path("daemon.log"))));
    }

    pub fn start_sync(&self) {
        let mut command = sync_command(&self.kubeconfig, self.command("bpfapp-sync"));
        command.args(["node", "--node-name", &self.name, "--listen-address", &self.address]);
        command.arg(format!("--listen-port={PORT}"));
        self.sync.replace(Some(Server::start(&mut command, &self.path("sync.log"))));
    }

    pub fn kill_sync(&self) {
        self.sync.take().unwrap();
    }

    pub fn until_ready(&self) {
        eventually("the node role is ready", || {
            self.http("/readyz").is_some_and(|(code, _)| code == 200)
        });
    }

    /// The status code and the body, if the node role answers.
    pub fn http(&self, path: &str) -> Option<(u16, String)> {
        let mut stream = TcpStream::connect((&*self.address, PORT)).ok()?;
        let mut answer = String::new();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
        stream.read_to_string(&mut answer).ok()?;
        Some((answer.split(' ').nth(1)?.parse().ok()?, answer.split_once("\r\n\r\n")?.1.into()))
    }

    /// One of the node role's, without its prefix.
    pub fn metric(&self, name: &str) -> u64 {
        let (_, page) = self.http("/metrics").unwrap();
        let prefix = format!("bpfapp_sync_{name} ");
        page.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
    }

    /// Changes the Node, and its status if the patch has one.
    pub fn patch(&self, patch: Value) {
        let subresource = if patch["status"].is_null() { "" } else { "/status" };
        self.api.patch(&format!("/api/v1/nodes/{}{subresource}", self.name), &patch);
    }

    /// A path under the daemon's root.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// All that is in `kubernetes.d`.
    pub fn files(&self) -> Vec<String> {
        files::list(self.path("etc/bpfapp/kubernetes.d"))
    }

    pub fn ctl_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(paths::program("bpfappctl"));
        command.arg("--root").arg(&self.root).args(arguments.split_whitespace());
        command
    }

    #[track_caller]
    pub fn ctl(&self, arguments: &str) -> Outcome {
        Running::start(&mut self.ctl_command(arguments)).finish()
    }

    /// The daemon's status of a Kubernetes application.
    #[track_caller]
    pub fn status(&self, application: &str) -> Status {
        self.ctl(&format!("status k8s_{} --json", application.replace('/', "_"))).json().into()
    }

    #[track_caller]
    pub fn map(&self, application: &str, name: &str) -> Map {
        Map(MapHandle::from_pinned_path(
            self.status(application).map(name)["pin"].as_str().unwrap(),
        )
        .unwrap())
    }
}
