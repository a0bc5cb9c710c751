//! Whose maps a pod may mount.

use bpfapp_api::Name;

use super::Agent;
use crate::names::Key;

#[derive(Debug)]
pub enum Refusal {
    /// It is too early to tell.
    Unavailable(String),
    NotFound(String),
    Forbidden(String),
}

impl Agent {
    /// The daemon's name for the application that a pod of `namespace` knows as `name`. One of the
    /// pod's own namespace comes before the cluster's.
    pub fn mountable(&self, name: &str, namespace: &str) -> Result<Name, Refusal> {
        if !*self.is_listed.borrow() {
            return Err(Refusal::Unavailable(
                "the API server has not listed the applications yet".into(),
            ));
        }
        let found = [Some(namespace), None].into_iter().find_map(|namespace| {
            let key = Key::new(namespace, name);
            self.applications.get(&key).filter(|it| it.deleted.is_none()).map(|it| (key, it))
        });
        let (key, application) = found.ok_or_else(|| {
            Refusal::NotFound(format!(
                "no application {name:?} in namespace {namespace} or in the cluster"
            ))
        })?;
        self.tenants.admit(&key).map_err(Refusal::Forbidden)?;
        let allowed = application.spec.iter().flat_map(|spec| &spec.csi.allowed_namespaces);
        if key.namespace.iter().chain(allowed).any(|allowed| allowed == namespace) {
            return Ok(key.in_daemon());
        }
        Err(Refusal::Forbidden(format!(
            "{name} does not let namespace {namespace} mount its maps\n  add it to spec.csi.allowedNamespaces"
        )))
    }
}
