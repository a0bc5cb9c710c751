//! Leader election, by a Lease in the controller's namespace.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use anyhow::Result;
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use crate::{
    cluster::{Cluster, Collection},
    manifests::CONTROLLER,
    probes::METRICS,
};

/// Another takes over once it has seen no renewal for so long, by its own clock.
const TERM: Duration = Duration::from_secs(15);
/// The leader stops after so long without one, which is well before that.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(2);

pub struct Candidate {
    leases: Collection,
    identity: String,
    /// The Lease's last `resourceVersion`, and when it was first seen.
    seen: Option<(Option<String>, Instant)>,
}

impl Candidate {
    pub fn new(cluster: &Cluster) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or(CONTROLLER.into());
        Self {
            leases: cluster.all::<Lease>(Some(cluster.client.default_namespace())).urgent(),
            identity: format!("{host}_{:016x}", RandomState::new().hash_one(())),
            seen: None,
        }
    }

    /// Never returns. Runs `lead` during each term, and drops it when that ends.
    pub async fn campaign(&mut self, lead: impl AsyncFn()) {
        loop {
            let asked = Instant::now();
            if !self.claim().await {
                sleep(PERIOD).await;
                continue;
            }
            info!("leading as {}", self.identity);
            METRICS.leader.set(true);
            tokio::select! {
                () = lead() => {}
                () = self.renew(asked) => warn!("no longer leading: the lease was not renewed"),
            }
            METRICS.leader.set(false);
        }
    }

    /// Lets another take over at once.
    pub async fn resign(&self) {
        let release = async {
            let lease = self.leases.get(CONTROLLER).await.ok()??;
            (lease.data["spec"]["holderIdentity"] == self.identity).then_some(())?;
            self.change(lease.metadata.resource_version, json!({ "holderIdentity": null }))
                .await
                .ok()
        };
        // If it fails, the term runs out.
        let _ = timeout(PERIOD, release).await;
    }

    async fn renew(&mut self, mut renewed: Instant) {
        loop {
            let attempt = async {
                sleep(PERIOD).await;
                (Instant::now(), self.claim().await)
            };
            match timeout_at(renewed + RENEWAL_DEADLINE, attempt).await {
                Ok((asked, true)) => renewed = asked,
                Ok((_, false)) => {}
                Err(_) => return,
            }
        }
    }

    async fn claim(&mut self) -> bool {
        let outcome = self.try_to_claim().await.inspect_err(|error| warn!("{error}"));
        METRICS.ready.set(outcome.is_ok());
        outcome.unwrap_or(false)
    }

    async fn try_to_claim(&mut self) -> Result<bool> {
        let now = format!("{:.6}", Timestamp::now());
        let mut spec = json!({ "holderIdentity": self.identity, "leaseDurationSeconds": TERM.as_secs(), "renewTime": now });
        let Some(lease) = self.leases.get(CONTROLLER).await? else {
            return self
                .leases
                .create(json!({ "metadata": { "name": CONTROLLER }, "spec": spec }))
                .await
                .map(|_| true);
        };
        let (version, holder) =
            (lease.metadata.resource_version, &lease.data["spec"]["holderIdentity"]);
        self.seen.take_if(|(seen, _)| *seen != version);
        let (_, since) = self.seen.get_or_insert((version.clone(), Instant::now()));
        if *holder != self.identity {
            if holder.is_string() && since.elapsed() < TERM {
                return Ok(false);
            }
            spec["acquireTime"] = now.into();
        }
        self.change(version, spec).await
    }

    async fn change(&self, version: Option<String>, spec: Value) -> Result<bool> {
        let patch = json!({ "metadata": { "resourceVersion": version }, "spec": spec });
        Ok(self.leases.merge(CONTROLLER, patch).await?.is_some())
    }
}
