//! Nodes may read the Secrets and ConfigMaps that applications name, and no others. Each namespace
//! that has any gets one Role, which lists them, and its binding.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::runtime::watcher::Config;
use serde_json::{Value, json};

use super::Controller;
use crate::{
    cluster::{Application, Cache, Cluster, Collection, Object, Slim},
    manifests::{GRANT, NODE_ACCOUNT},
    names::Key,
    resources::{OURS, spec::Reference},
    sources::{Kind, Source},
};

#[derive(PartialEq)]
struct Grant {
    uid: String,
    /// All but its metadata.
    body: Value,
}

impl Slim for Grant {
    fn of(object: Object) -> Self {
        Self { uid: object.metadata.uid.unwrap_or_default(), body: object.data }
    }
}

#[derive(Default)]
pub struct Grants {
    roles: Cache<Grant>,
    bindings: Cache<Grant>,
}

impl Grants {
    pub async fn follow(&self, cluster: &Cluster, changed: impl Fn()) {
        let ours = Config::default().fields(&format!("metadata.name={GRANT}"));
        tokio::join!(
            self.roles.follow(cluster.all::<Role>(None), ours.clone(), |_, _, _| changed()),
            self.bindings.follow(cluster.all::<RoleBinding>(None), ours, |_, _, _| changed()),
        );
    }

    pub async fn until_listed(&self) {
        tokio::join!(self.roles.until_listed(), self.bindings.until_listed());
    }
}

impl Controller {
    /// The status remembers an earlier generation's ConfigMaps while a node runs one. A node's own
    /// word on which they are would let it read any.
    pub(super) fn entries_in_use(&self, key: &Key, application: &Application) -> Vec<Reference> {
        let maps = application.spec.iter().flat_map(|spec| spec.maps.values());
        let mut used: BTreeSet<_> =
            maps.filter_map(|map| Some(map.entries_from.as_ref()?.object.clone())).collect();
        let lags = || {
            let mut running =
                self.states_of(key).into_iter().filter_map(|it| it.1.running_generation);
            running.any(|generation| generation != application.generation)
        };
        if !application.entries_from.is_subset(&used) && lags() {
            used.extend(application.entries_from.iter().cloned());
        }
        used.into_iter().collect()
    }

    pub(super) async fn grant(&self) -> Result<()> {
        let Grants { roles, bindings } = &self.grants;
        let present = roles.all().into_iter().chain(bindings.all());
        let mut wanted: BTreeMap<_, BTreeMap<Kind, BTreeSet<_>>> =
            present.map(|(key, _)| (key, BTreeMap::new())).collect();
        let admitted = self.applications.all().filter(|(key, _)| self.tenants.admit(key).is_ok());
        for (key, application) in admitted {
            let declared = application.spec.iter().flat_map(|spec| Source::all_of(&key, spec));
            let in_use = (application.entries_from.iter())
                .filter_map(|reference| Source::named_by(&key, Kind::ConfigMap, reference).ok());
            for Source { kind, key } in declared.chain(in_use) {
                wanted
                    .entry(key.sibling(GRANT))
                    .or_default()
                    .entry(kind)
                    .or_default()
                    .insert(key.name);
            }
        }
        let account = json!({ "kind": "ServiceAccount", "name": NODE_ACCOUNT, "namespace": self.cluster.client.default_namespace() });
        let binding = json!({
            "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": GRANT },
            "subjects": [account],
        });
        // One namespace's trouble, such as not existing, keeps no other waiting.
        let mut outcome = Ok(());
        for (key, names) in wanted {
            let rule = |(kind, names): (&Kind, _)| json!({ "apiGroups": [""], "resources": [kind.resource().plural], "resourceNames": names, "verbs": ["list", "watch"] });
            let role = (!names.is_empty())
                .then(|| json!({ "rules": names.iter().map(rule).collect::<Vec<_>>() }));
            let (namespace, binding) =
                (key.namespace.as_deref(), role.as_ref().map(|_| binding.clone()));
            let both = async {
                keep(roles, self.cluster.all::<Role>(namespace), &key, role).await?;
                keep(bindings, self.cluster.all::<RoleBinding>(namespace), &key, binding).await
            };
            outcome = outcome.and(both.await);
        }
        outcome
    }
}

async fn keep(
    cache: &Cache<Grant>,
    collection: Collection,
    key: &Key,
    wanted: Option<Value>,
) -> Result<()> {
    match (cache.get(key), wanted) {
        (Some(present), None) => {
            collection.delete(GRANT, &present.uid).await?;
            cache.forget(key, None);
        }
        (present, Some(mut body)) if present.as_ref().is_none_or(|it| it.body != body) => {
            body["metadata"] = json!({ "name": GRANT, "labels": { OURS.0: OURS.1 } });
            cache.add(collection.apply(body).await?);
        }
        _ => {}
    }
    Ok(())
}
