//! The install that `bpfapp-sync manifests` prints, with its pods run as processes.

use std::{
    cell::{Cell, RefCell},
    fmt,
    ops::{Deref, Index},
    path::Path,
    process::Command,
};

use serde_json::{Value, json};

use super::{ControlPlane, Node, Server};
use crate::{Running, eventually, paths, wait};

pub(super) const NAMESPACE: &str = "bpfapp";

/// Make it first, and its nodes next. An application is `NAME` or `NAMESPACE/NAME`.
pub struct Cluster {
    pub controller: RefCell<Option<Server>>,
    nodes: Cell<u8>,
    plane: ControlPlane,
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

/// The collection of an application, and its name there.
pub fn collection_of(application: &str) -> (String, &str) {
    match application.split_once('/') {
        Some((namespace, name)) => {
            (format!("/apis/bpfman.io/v1alpha1/namespaces/{namespace}/bpfapplications"), name)
        }
        None => ("/apis/bpfman.io/v1alpha1/clusterbpfapplications".into(), application),
    }
}

pub fn path_of(application: &str) -> String {
    let (collection, name) = collection_of(application);
    format!("{collection}/{name}")
}

impl Cluster {
    pub fn start() -> Self {
        Self::install(ControlPlane::start(), "")
    }

    /// `options` are those of `bpfapp-sync manifests`.
    pub fn install(plane: ControlPlane, options: &str) -> Self {
        let mut print = Command::new(paths::program("bpfapp-sync"));
        print.arg("manifests").args(options.split_whitespace());
        let applied = plane.apply(Running::start(&mut print).finish().succeeds().stdout).succeeds();
        assert_eq!(applied.stderr, "", "the manifests draw warnings");
        let cluster = Self { controller: RefCell::default(), nodes: Cell::new(0), plane };
        cluster.controller.replace(Some(cluster.start_controller("controller")));
        let kinds =
            || cluster.api.get("/apis/bpfman.io/v1alpha1")["resources"].as_array().map(Vec::len);
        eventually("the four kinds and their statuses are served", || kinds() == Some(8));
        cluster
    }

    pub fn start_controller(&self, name: &str) -> Server {
        let mut command = sync_command(
            &self.kubeconfig(NAMESPACE, "bpfapp-controller", None),
            Command::new(paths::program("bpfapp-sync")),
        );
        Server::start(command.arg("controller"), &self.path(&format!("{name}.log")))
    }

    /// Returns once each is ready.
    pub fn nodes<const N: usize>(&self, names: [&str; N]) -> [Node; N] {
        let nodes = names.map(|name| {
            self.nodes.set(self.nodes.get() + 1);
            Node::start(self, name, self.nodes.get())
        });
        nodes.iter().for_each(Node::until_ready);
        nodes
    }

    /// With `is_tenant`, its applications may run.
    pub fn namespace(&self, name: &str, is_tenant: bool) {
        let labels = is_tenant.then(|| json!({ "bpfapp.org/applications": "allowed" }));
        self.api.create(
            "/api/v1/namespaces",
            &json!({ "metadata": { "name": name, "labels": labels } }),
        );
        let accounts = format!("/api/v1/namespaces/{name}/serviceaccounts");
        self.api.create(&accounts, &json!({ "metadata": { "name": "default" } }));
    }

    /// Creates the application or replaces its spec, and does not wait.
    #[track_caller]
    pub fn declare(&self, application: &str, spec: &Value) {
        let (collection, name) = collection_of(application);
        let path = format!("{collection}/{name}?fieldValidation=Strict");
        eventually("no other write comes between", || {
            let mut object = self.api.get(&path_of(application));
            if object.is_null() {
                let kind =
                    if name == application { "ClusterBpfApplication" } else { "BpfApplication" };
                let object = json!({ "apiVersion": "bpfman.io/v1alpha1", "kind": kind, "metadata": { "name": name }, "spec": spec });
                self.api.create(&format!("{collection}?fieldValidation=Strict"), &object);
                return true;
            }
            object["spec"] = spec.clone();
            let (code, answer) = self.api.request("PUT", &path, &object).unwrap();
            assert!(matches!(code, 200 | 409), "{}", answer["message"]);
            code == 200
        });
    }

    /// Declares it, and waits for its Success.
    #[track_caller]
    pub fn run(&self, application: &str, spec: &Value) -> Report {
        self.declare(application, spec);
        self.until(application, "Success", &[])
    }

    /// Waits for a condition about the present generation, with these words in its message.
    #[track_caller]
    pub fn until(&self, application: &str, condition: &str, words: &[&str]) -> Report {
        let read = || self.api.get(&path_of(application));
        until(read, &read()["metadata"]["generation"], condition, words)
    }

    /// The same for one node's State.
    #[track_caller]
    pub fn until_on(
        &self,
        node: &Node,
        application: &str,
        condition: &str,
        words: &[&str],
    ) -> Report {
        let generation = &self.api.get(&path_of(application))["metadata"]["generation"];
        until(|| self.state(node, application), generation, condition, words)
    }

    /// Null if there is none.
    pub fn state(&self, node: &Node, application: &str) -> Value {
        let mut states = self.states(application).into_iter();
        states
            .find(|it| it["metadata"]["labels"]["kubernetes.io/hostname"] == node.name)
            .unwrap_or_default()
    }

    pub fn states(&self, application: &str) -> Vec<Value> {
        let (collection, name) = collection_of(application);
        let states = collection.replace("applications", "applicationstates");
        self.api.list(&format!("{states}?labelSelector=bpfman.io/ownedByProgram={name}"))
    }

    /// Deletes it, and waits until it has gone.
    #[track_caller]
    pub fn delete(&self, application: &str) {
        self.api.delete(&path_of(application));
        eventually("it has gone", || self.api.get(&path_of(application)).is_null());
    }
}

pub(super) fn sync_command(kubeconfig: &Path, mut command: Command) -> Command {
    command
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

#[track_caller]
fn until(read: impl Fn() -> Value, generation: &Value, condition: &str, words: &[&str]) -> Report {
    let mut last = Report(Value::Null);
    let is_met = wait::poll(|| {
        last = Report(read()["status"].take());
        let found = &last["conditions"][0];
        found["type"] == condition
            && found["observedGeneration"] == *generation
            && words.iter().all(|word| last.message().contains(word))
    });
    assert!(is_met, "expected {condition} with {words:?} for generation {generation}: {last:?}");
    last
}

/// The status of an application or of a State.
pub struct Report(pub Value);

impl Report {
    pub fn message(&self) -> &str {
        self["conditions"][0]["message"].as_str().unwrap_or_default()
    }

    /// A State's links of one program.
    #[track_caller]
    pub fn links(&self, program: &str) -> Vec<Value> {
        let mut programs = self["programs"].as_array().into_iter().flatten();
        let found = programs
            .find(|it| it["name"] == program)
            .unwrap_or_else(|| panic!("no {program}: {self:?}"));
        let block = found["type"].as_str().unwrap().to_lowercase();
        found[block]["links"].as_array().cloned().unwrap_or_default()
    }
}

impl Index<&str> for Report {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        &self.0[key]
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}
