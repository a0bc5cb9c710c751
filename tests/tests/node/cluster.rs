//! A control plane on the host, and its one node: a guest with a kubelet and containerd.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use bpfapp_tests::{
    kubernetes::{ADDRESS, ControlPlane, Server},
    *,
};
use serde_json::{Value, json};

/// Its address, and its name too. `scripts/lib/guest/kubernetes-node` has the other end.
pub const NODE: &str = "198.18.0.2";
const PODS: &str = "198.19.0.0/24";
const SHELL_PORT: u16 = 7000;
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Cluster {
    _guest: Server,
    pub plane: ControlPlane,
}

impl Cluster {
    /// Returns once the guest takes commands. It is no node yet.
    pub fn start() -> Self {
        let plane = ControlPlane::start();
        ip("tuntap add tap0 mode tap");
        ip("link set tap0 up");
        ip(&format!("route add {NODE} dev tap0"));
        ip(&format!("route add {PODS} via {NODE}"));
        let mut guest = Command::new("scripts/guest");
        guest.current_dir(paths::work_tree()).env("TMPDIR", plane.path(""));
        guest.args(["--systemd", "--tap", "tap0", "--append", "ipv6.disable=1"]);
        guest.args(["--timeout", "900", "6.12"]);
        guest.args(["scripts/lib/guest/kubernetes-node", "serve"]);
        let mut guest = Server::start(&mut guest, &plane.path("guest.log"));

        plane.start_controllers(
            "daemonset,deployment,replicaset,garbagecollector,namespace,nodelifecycle,\
             serviceaccount,root-ca-cert-publisher",
        );
        plane.start_scheduler();
        lead_pods_to_the_api_server(&plane);
        slowly("the guest has booted", || {
            assert!(guest.is_running(), "the guest has stopped");
            TcpStream::connect((NODE, SHELL_PORT)).is_ok()
        });
        let cluster = Self { _guest: guest, plane };
        let kubeconfig = cluster.plane.administrator_kubeconfig(ADDRESS);
        cluster.shell(&format!("cat >/etc/kubeconfig <<'END'\n{kubeconfig}\nEND"));
        cluster
    }

    /// Starts the kubelet with a cgroup driver, and does not wait for it.
    pub fn join(&self, driver: &str) {
        self.shell(&format!("scripts/lib/guest/kubernetes-node join {driver}"));
    }

    /// Runs a script on the node, in the work tree, and returns its output. It must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        match try_shell(script) {
            Ok(output) => output,
            Err(output) => panic!("`{script}` failed on the node:\n{output}"),
        }
    }

    /// Runs a command of the host in the work tree, and returns its output. It must succeed.
    #[track_caller]
    pub fn run(&self, command: &mut Command) -> String {
        let mut running = Running::start(command.current_dir(paths::work_tree()));
        slowly(&format!("{command:?} returns"), || !running.is_running());
        running.finish().succeeds().stdout
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.run(&mut self.plane.kubectl_command(arguments))
    }

    /// Waits for a pod that a selector of labels or fields finds to be ready.
    #[track_caller]
    pub fn ready_pod(&self, namespace: &str, selector: &str) -> Value {
        let is_ready = |pod: &Value| {
            let conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            pod["metadata"]["deletionTimestamp"].is_null()
                && conditions.into_iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
        };
        let (path, mut found) = (format!("/api/v1/namespaces/{namespace}/pods?{selector}"), None);
        slowly(&format!("a pod with {selector} is ready"), || {
            found = self.plane.api.list(&path).into_iter().find(is_ready);
            found.is_some()
        });
        found.unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.plane.kubectl("get pods,events --all-namespaces").stdout);
            let logs = "journalctl -n 30 -u kubelet; journalctl -n 30 -u bpfappd; bpfappctl status; \
                        tail -n 30 /var/log/pods/*/*/*.log";
            eprintln!("{}", try_shell(logs).unwrap_or_else(|output| output));
        }
    }
}

/// There is no kube-proxy, so the Service that pods are told of gets the server's own address.
fn lead_pods_to_the_api_server(plane: &ControlPlane) {
    const SERVICES: &str = "/api/v1/namespaces/default/services";
    let range = json!({ "metadata": { "name": "host" }, "spec": { "cidrs": ["198.18.0.0/30"] } });
    plane.api.create("/apis/networking.k8s.io/v1/servicecidrs", &range);
    let service = json!({
        "metadata": { "name": "kubernetes" },
        "spec": { "clusterIP": ADDRESS, "ports": [{ "name": "https", "port": 6443 }] },
    });
    eventually("the Service is replaced", || {
        let _ = plane.api.request("DELETE", &format!("{SERVICES}/kubernetes"), &Value::Null);
        plane.api.request("POST", SERVICES, &service).is_ok_and(|(code, _)| code == 201)
    });
}

fn try_shell(script: &str) -> Result<String, String> {
    const DONE: &str = "the script has succeeded\n";
    let mut output = String::new();
    let mut exchange = || {
        let mut stream = TcpStream::connect((NODE, SHELL_PORT))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        write!(stream, "set -eo pipefail\n{{\n{script}\nprintf '{DONE}'\n}} </dev/null 2>&1\n")?;
        stream.shutdown(Shutdown::Write)?;
        stream.read_to_string(&mut output)
    };
    exchange().map_err(|error| error.to_string())?;
    output.strip_suffix(DONE).map(Into::into).ok_or(output)
}

/// Waits for what the emulated node does.
#[track_caller]
pub fn slowly(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(100));
    }
}
