//! The version that runs goes on following its pods and entries while it is not the declared one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bpfapp_api::{Digest, Reference, status::Status};
use tracing::warn;

use super::{Agent, record::Record};
use crate::template::Files;

/// With its digest.
pub(super) fn running_image(status: Option<&Status>) -> Option<Reference> {
    status?.image.parse().ok()
}

/// While a tag is pulled again, the new drop-in runs with the object that the tag had before.
pub(super) fn runs_on_earlier_image(status: Option<&Status>) -> bool {
    status.is_some_and(|it| !it.image.is_empty() && it.digest != it.desired_digest)
}

impl Agent {
    /// Returns the status if that took a change.
    pub(super) async fn keep_up_running(
        &self,
        record: &Record,
        declared_generation: i64,
        status: Option<&Status>,
    ) -> Result<Option<Status>> {
        let key = &record.application;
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
        let image = match running.generation == declared_generation {
            // Its pull may have yet to end.
            true => record.image_of(declared_generation).cloned(),
            false => running_image(status),
        };
        let mut changed = None;
        // Entries that the daemon rejects must not keep it from the pods.
        for (template, files) in [running.with_entries(&contents), (running, Files::new())] {
            let text = template.render(&self.pods.all(), image.as_ref())?;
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
