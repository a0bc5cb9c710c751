//! etcd and kube-apiserver, with RBAC.

use std::{
    cell::RefCell,
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use super::{Api, Server, api::PROXY_PORT};
use crate::{Outcome, Running, eventually, files, ip, paths, sandbox::Sandbox};

/// Where the API server listens on port 6443. It also does on 127.0.0.1, which a guest with
/// QEMU's user network knows as 10.0.2.2.
pub const ADDRESS: &str = "198.18.0.1";
const DIRECTORY: &str = "/run/kubernetes";
const ADMINISTRATOR_TOKEN: &str = "administrator";

/// Make it first, so that it is dropped last. It moves the thread into namespaces of its own, with
/// no route out, and what the thread starts from then on shares them.
pub struct ControlPlane {
    pub api: Api,
    api_server: RefCell<Option<Server>>,
    others: RefCell<Vec<Server>>,
    _sandbox: Sandbox,
}

/// A request by a service account that would change something, whether or not it did.
#[derive(Debug)]
pub struct Write {
    pub account: String,
    pub verb: String,
    /// With its subresource, as in `nodes/status`.
    pub resource: String,
    pub code: u64,
}

impl ControlPlane {
    /// Returns once the API server is ready.
    pub fn start() -> Self {
        let _sandbox = Sandbox::enter();
        let (api_server, others) = Default::default();
        let plane = Self { api: Api(()), api_server, others, _sandbox };
        ip("link set lo up");
        ip(&format!("address add {ADDRESS} dev lo"));
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
            "rules": [{
                "level": "Metadata", "userGroups": ["system:serviceaccounts", "testers"],
                "verbs": ["create", "update", "patch", "delete"],
            }],
        });
        files::put(plane.path("audit.json"), policy.to_string());
        files::put(
            plane.path("tokens"),
            format!("{ADMINISTRATOR_TOKEN},admin,1,\"system:masters,testers\"\n"),
        );
        let certificate = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kubernetes \
             -keyout key.pem -out certificate.pem -addext basicConstraints=critical,CA:FALSE \
             -addext subjectAltName=IP:{ADDRESS},IP:127.0.0.1,IP:10.0.2.2"
        );
        Running::start(&mut command(Path::new("openssl"), &certificate)).finish().succeeds();
        plane.write_kubeconfig("admin", ADDRESS, ADMINISTRATOR_TOKEN, "default");
        plane.run(
            "etcd",
            "--data-dir etcd --listen-client-urls http://127.0.0.1:2379 \
             --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380 \
             --heartbeat-interval 20 --election-timeout 100",
        );
        plane.run("kubectl", &format!("proxy --port {PROXY_PORT}"));
        plane.start_api_server();
        plane
    }

    pub fn start_api_server(&self) {
        let arguments = format!(
            "--etcd-servers=http://127.0.0.1:2379 --advertise-address={ADDRESS} \
             --tls-cert-file=certificate.pem --tls-private-key-file=key.pem \
             --endpoint-reconciler-type=none --token-auth-file=tokens --authorization-mode=RBAC \
             --allow-privileged --service-cluster-ip-range=10.96.0.0/24 \
             --service-account-issuer=test --service-account-key-file=certificate.pem \
             --service-account-signing-key-file=key.pem \
             --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
             --audit-policy-file=audit.json --audit-log-path=audit.log"
        );
        let mut server = self.server("kube-apiserver", &arguments);
        eventually("the API server is ready", || {
            assert!(server.is_running(), "the API server did not start");
            self.api.request("GET", "/readyz", &Value::Null).is_ok_and(|(code, _)| code == 200)
        });
        self.api_server.replace(Some(server));
    }

    pub fn kill_api_server(&self) {
        self.api_server.take().unwrap();
    }

    /// Starts kube-controller-manager with these controllers, such as `garbagecollector,daemonset`.
    pub fn start_controllers(&self, controllers: &str) {
        let arguments = format!(
            "--kubeconfig=admin.kubeconfig --secure-port=0 --leader-elect=false \
             --root-ca-file=certificate.pem --controllers={controllers}"
        );
        self.run("kube-controller-manager", &arguments);
    }

    pub fn start_scheduler(&self) {
        self.run(
            "kube-scheduler",
            "--kubeconfig=admin.kubeconfig --secure-port=0 --leader-elect=false",
        );
    }

    fn run(&self, program: &str, arguments: &str) {
        self.others.borrow_mut().push(self.server(program, arguments));
    }

    fn server(&self, program: &str, arguments: &str) -> Server {
        let mut command = command(&paths::kubernetes(program), arguments);
        // Collecting garbage is much of the time that a start takes.
        Server::start(command.env("GOGC", "300"), &self.path(&format!("{program}.log")))
    }

    /// A path in the servers' working directory.
    pub fn path(&self, relative: &str) -> PathBuf {
        Path::new(DIRECTORY).join(relative)
    }

    /// A file that needs no other, for the administrator, who knows the server as `address`.
    pub fn administrator_kubeconfig(&self, address: &str) -> String {
        let path = self.write_kubeconfig("other", address, ADMINISTRATOR_TOKEN, "default");
        let view = format!("--kubeconfig {} config view --raw --flatten", path.display());
        self.kubectl(&view).succeeds().stdout
    }

    /// A file for a service account. With `node` its token names that node, as a pod's does.
    pub fn kubeconfig(&self, namespace: &str, account: &str, node: Option<&str>) -> PathBuf {
        let bound = node.map(|name| json!({ "apiVersion": "v1", "kind": "Node", "name": name }));
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let answer = self.api.create(&path, &json!({ "spec": { "boundObjectRef": bound } }));
        let name = format!("{account}-{}", node.unwrap_or_default());
        self.write_kubeconfig(
            &name,
            ADDRESS,
            answer["status"]["token"].as_str().unwrap(),
            namespace,
        )
    }

    fn write_kubeconfig(&self, name: &str, address: &str, token: &str, namespace: &str) -> PathBuf {
        let cluster = json!({
            "server": format!("https://{address}:6443"),
            "certificate-authority": self.path("certificate.pem"),
        });
        let context = json!({ "cluster": "test", "user": "test", "namespace": namespace });
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": "test", "user": { "token": token } }],
            "contexts": [{ "name": "test", "context": context }],
        });
        let path = self.path(&format!("{name}.kubeconfig"));
        files::put(&path, config.to_string());
        path
    }

    pub fn kubectl_command(&self, arguments: &str) -> Command {
        command(&paths::kubernetes("kubectl"), arguments)
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> Outcome {
        Running::start(&mut self.kubectl_command(arguments)).finish()
    }

    /// `kubectl apply` of YAML or JSON.
    #[track_caller]
    pub fn apply(&self, manifests: impl Display) -> Outcome {
        files::put(self.path("applied.yaml"), manifests.to_string());
        self.kubectl("apply -f applied.yaml")
    }

    /// From the audit log, oldest first.
    pub fn writes(&self) -> Vec<Write> {
        let log = fs::read_to_string(self.path("audit.log")).unwrap_or_default();
        let write = |line| {
            let entry: Value = serde_json::from_str(line).ok()?;
            let parts = ["resource", "subresource"].map(|part| entry["objectRef"][part].as_str());
            let user = entry.get("impersonatedUser").unwrap_or(&entry["user"]);
            Some(Write {
                account: user["username"]
                    .as_str()?
                    .strip_prefix("system:serviceaccount:")?
                    .rsplit(':')
                    .next()?
                    .into(),
                verb: entry["verb"].as_str()?.into(),
                resource: parts.into_iter().flatten().collect::<Vec<_>>().join("/"),
                code: entry["responseStatus"]["code"].as_u64()?,
            })
        };
        log.lines().filter_map(write).collect()
    }
}

/// With no proxy or kubeconfig of the user's.
fn command(program: &Path, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).current_dir(DIRECTORY).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", DIRECTORY);
    command.env("KUBECONFIG", Path::new(DIRECTORY).join("admin.kubeconfig"));
    command
}
