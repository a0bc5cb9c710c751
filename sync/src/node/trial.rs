//! In a staged rollout, a change stays only if the node can still reach the API server after it.

use std::time::Duration;

use anyhow::Result;
use bpfapp_api::status::Status;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::{
    Agent,
    record::{Record, Trial},
    running::{running_image, runs_on_earlier_image},
};
use crate::{cluster::Application, names::Key};

/// Only an answer this long after the change counts.
pub(super) const SETTLING: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);
const ONE_ATTEMPT: Duration = Duration::from_secs(3);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(250);

impl Agent {
    /// The record under which template `id` of the application's generation is applied. It notes
    /// the way back, if this begins the node's turn.
    pub(super) async fn record_for(
        &self,
        key: &Key,
        application: &Application,
        before: Option<Record>,
        id: &str,
    ) -> Result<Record> {
        let spec = application.spec.as_ref().ok();
        let turn = spec.and_then(|spec| spec.rollout.as_ref()).map(|_| application.generation);
        let mut record =
            before.unwrap_or_else(|| Record::new(key.clone(), application.uid.clone()));
        record.selector = spec.map(|spec| spec.node_selector.clone());
        if record.turn != turn {
            let trial = if turn.is_some() { Some(self.way_back(key).await?) } else { None };
            // What runs already is no change.
            record.trial = trial.filter(|trial| trial.template.as_deref() != Some(id));
            (record.turn, record.refused) = (turn, false);
        }
        if let Some(trial) = &mut record.trial {
            trial.tried = id.into();
        }
        Ok(record)
    }

    async fn way_back(&self, key: &Key) -> Result<Trial> {
        let (folder, status) = (self.folder(key), self.daemon.status(&key.in_daemon()).await?);
        let image = running_image(status.as_ref());
        // The drop-in that is there may be one that was refused.
        let drop_in = match folder.running_template(status.as_ref()) {
            Some(template) => Some(template.render(&self.pods.all(), image.as_ref())?),
            None => folder
                .drop_in()?
                .filter(|_| status.as_ref().is_some_and(|it| !it.programs.is_empty())),
        };
        let template = folder.running(status.as_ref()).map(|running| running.id);
        Ok(Trial { drop_in, template, tried: String::new() })
    }

    /// For a trial that an earlier process began. Its change may come to run at any time, so it is
    /// watched until the API server answers.
    pub(super) async fn resume_trial(&self, mut record: Record) {
        loop {
            let status = self.daemon.status(&record.application.in_daemon()).await;
            if let Err(error) = self.settle_trial(&mut record, status.ok().flatten().as_ref()).await
            {
                warn!("{}: {error:#}", record.application);
            }
            if record.trial.is_none() || self.reaches_api_server().await {
                return;
            }
        }
    }

    /// Ends the trial if all of its change runs: one that does not has cut off nothing. Returns
    /// whether it was taken back.
    pub(super) async fn settle_trial(
        &self,
        record: &mut Record,
        status: Option<&Status>,
    ) -> Result<bool> {
        let folder = self.folder(&record.application);
        let Some(trial) = &record.trial else { return Ok(false) };
        // A take-back that has begun is always finished.
        if !record.refused {
            if !folder.runs(status, &trial.tried) {
                return Ok(false);
            }
            sleep(SETTLING).await;
            if self.reaches_api_server().await {
                record.trial.take_if(|_| !runs_on_earlier_image(status));
                return folder.put_record(record).await.map(|()| false);
            }
        }
        self.take_back(record).await.map(|()| true)
    }

    async fn reaches_api_server(&self) -> bool {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            // On a connection of its own, since a filter may spare those that are open.
            let ask = async { kube::Client::try_default().await?.apiserver_version().await };
            if matches!(timeout(ONE_ATTEMPT, ask).await, Ok(Ok(_) | Err(kube::Error::Api(_)))) {
                return true;
            }
            sleep(BETWEEN_ATTEMPTS).await;
        }
        false
    }

    /// The trial stays in the record until the change is seen to run no more: a daemon that only
    /// finds the old drop-in may refuse it.
    async fn take_back(&self, record: &mut Record) -> Result<()> {
        let key = record.application.clone();
        let (folder, name) = (self.folder(&key), key.in_daemon());
        let Some(trial) = record.trial.clone() else { return Ok(()) };
        // Each attempt that the daemon refuses is news from it, which would cause the next.
        let pause = self.memory(&key).reverted.and_then(|at| PATIENCE.checked_sub(at.elapsed()));
        if let Some(pause) = pause.filter(|_| record.refused) {
            self.queue.wake_in(&key, pause);
            return Ok(());
        }
        warn!("{key}: the API server did not answer after the change, which is now taken back");
        // In this order, a crash can neither leave the change in place nor bring it back.
        record.refused = true;
        folder.put_record(record).await?;
        self.daemon.distrust(&name);
        match &trial.drop_in {
            Some(text) => folder.put_drop_in(text).await?,
            None => folder.remove_drop_in().await?,
        }
        self.memory(&key).running = None;
        match self.daemon.revert(&name).await {
            Err(error) => warn!("{key}: {error}"),
            Ok(status) if folder.runs(status.as_ref(), &trial.tried) => {
                self.memory(&key).reverted = Some(Instant::now());
            }
            Ok(_) => {
                record.trial = None;
                return folder.put_record(record).await;
            }
        }
        self.queue.wake_in(&key, PATIENCE);
        Ok(())
    }
}
