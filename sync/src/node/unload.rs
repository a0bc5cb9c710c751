//! Taking an application off this node.

use std::collections::BTreeSet;

use anyhow::Error;
use bpfapp_api::status::Status;
use tracing::warn;

use super::{Agent, report::Report};
use crate::{
    names::Key,
    resources::status::{Load, Verdict},
};

impl Agent {
    /// Leaves nothing of the application in the kernel or on the disk.
    pub(super) async fn unload(&self, key: &Key) -> Result<(), Report> {
        self.followed.keep_only(key, &BTreeSet::new());
        self.memory(key).guests.clear();
        let (folder, name) = (self.folder(key), key.in_daemon());
        let failed =
            |cause: String| Report::new(Verdict::Error, Load::UnloadError, cause).retried();
        let on_disk = |error: Error| Report { is_blind: true, ..failed(format!("{error:#}")) };
        let Some(record) = folder.record().map_err(on_disk)? else {
            return folder.remove().map_err(on_disk);
        };
        if record.uid.is_empty() {
            // Once the drop-in has gone, nothing else would say that the daemon has yet to let go.
            folder.put_record(&record).await.map_err(on_disk)?;
        }
        self.daemon.distrust(&name);
        folder.remove_drop_in().await.map_err(on_disk)?;
        match self.daemon.status(&name).await {
            // It unloads at its next start.
            Err(error) => Err(Report::blind(Verdict::Pending, &error)),
            Ok(Some(status)) if folder.other_drop_in(&status).is_none() => {
                let cause = format!("cannot unload: {}", status.message);
                Err(Report { status: Some(status), ..failed(cause) })
            }
            Ok(left) => {
                if let Some(Status { files, .. }) = left.filter(|it| !it.programs.is_empty()) {
                    let message = format!(
                        "{name} still runs on node {}, from {}\n  \
                         remove that there; after a rollback: bpfappctl remove {name}",
                        self.name, files[0]
                    );
                    warn!("{key}: {message}");
                    self.cluster.warn(key, &record.uid, "StillRunning", &message).await;
                }
                folder.remove().map_err(on_disk)
            }
        }
    }
}
