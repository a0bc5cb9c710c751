//! The version that runs goes on following its pods and entries while it is not the declared one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bpfapp_api::{Digest, status::Status};
use tracing::warn;

use super::Agent;
use crate::{names::Key, template::Files};

impl Agent {
    /// Returns the status if that took a change.
    pub(super) async fn keep_up_running(
        &self,
        key: &Key,
        status: Option<&Status>,
    ) -> Result<Option<Status>> {
        let folder = self.folder(key);
        let Some(running) = folder.running_template(status) else { return Ok(None) };
        let sources = running.sources();
        if sources.is_empty() && running.guests().next().is_none() {
            return Ok(None);
        }
        self.memory(key).guests.extend(running.guests().cloned());
        self.followed.add(key, &sources, &self.cluster, &self.queue);
        let mut contents = BTreeMap::new();
        for source in sources {
            // One that cannot be read leaves its entries as they are.
            contents.extend(self.followed.read(BTreeSet::from([source])).await.unwrap_or_default());
        }
        let mut changed = None;
        // Entries that the daemon rejects must not keep it from the pods.
        for (template, files) in [running.with_entries(&contents), (running, Files::new())] {
            let text = template.render(&self.pods.all())?;
            let digest = Some(Digest::of(text.as_bytes()));
            if self.memory(key).running == digest {
                break;
            }
            if self.memory(key).rejected == digest {
                continue;
            }
            folder.put_template(&template, files).await?;
            changed = self.submit(key, &text).await?;
            let mut memory = self.memory(key);
            if folder.runs(changed.as_ref(), &template.id()) {
                memory.running = digest;
                break;
            }
            (memory.running, memory.rejected) = (None, digest);
            changed.iter().for_each(|status| warn!("{key}: {}", status.message));
        }
        Ok(changed)
    }
}
