//! Installing the CRDs.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use tracing::{info, warn};

use crate::{
    cluster::Cluster,
    queue::pause_after,
    resources::{
        OURS,
        definitions::{self, DIGEST_ANNOTATION},
    },
};

/// Returns once each is there. Another project's are left as they are.
pub async fn install(cluster: &Cluster) {
    let mut failures = 0;
    while let Err(error) = try_to_install(cluster).await {
        warn!("{error}");
        failures += 1;
        tokio::time::sleep(pause_after(failures, Duration::from_secs(30))).await;
    }
}

async fn try_to_install(cluster: &Cluster) -> Result<()> {
    let collection = cluster.all::<CustomResourceDefinition>(None);
    for definition in definitions::all() {
        let metadata = &definition["metadata"];
        let (name, digest) = (
            metadata["name"].as_str().unwrap_or_default(),
            &metadata["annotations"][DIGEST_ANNOTATION],
        );
        match collection.get(name).await? {
            Some(found) if found.labels().get(OURS.0).is_none_or(|owner| owner != OURS.1) => {
                info!(
                    "{name} is not bpfapp's, and is left as it is: fields that it lacks cannot be used"
                );
            }
            Some(found)
                if found.annotations().get(DIGEST_ANNOTATION).is_some_and(|it| digest == it) => {}
            _ => {
                info!("installing {name}");
                collection.apply(definition).await?;
            }
        }
    }
    Ok(())
}
