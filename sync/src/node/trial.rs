//! In a staged rollout, a change stays only if the node can still reach the API server after it.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::{
    Agent,
    converge::running_id,
    folder::{Record, Trial},
};
use crate::{cluster::Application, names::Key};

/// Only an answer this long after the change counts.
const SETTLING: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);
const ONE_ATTEMPT: Duration = Duration::from_secs(3);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(250);

impl Agent {
    /// The record under which the application's generation is applied. It notes the way back, if
    /// this begins the node's turn.
    pub(super) async fn record_for(
        &self,
        key: &Key,
        application: &Application,
        before: Option<Record>,
    ) -> Result<Record> {
        let is_staged = application.spec.as_ref().is_ok_and(|spec| spec.rollout.is_some());
        let turn = is_staged.then_some(application.generation);
        if let Some(record) = before.filter(|record| record.turn == turn) {
            return Ok(record);
        }
        let trial = if is_staged { Some(self.way_back(key).await?) } else { None };
        Ok(Record {
            application: key.clone(),
            uid: application.uid.clone(),
            turn,
            trial,
            refused: false,
        })
    }

    async fn way_back(&self, key: &Key) -> Result<Trial> {
        let (folder, status) = (self.folder(key), self.daemon.status(&key.in_daemon()).await?);
        let id = running_id(status.as_ref());
        // The drop-in that is there may be one that was refused.
        let drop_in = match id.and_then(|id| folder.template(id)) {
            Some(template) => {
                Some(template.render(&self.pods.all()).map_err(|cause| anyhow!(cause))?)
            }
            None => folder
                .drop_in()?
                .filter(|_| status.as_ref().is_some_and(|it| !it.programs.is_empty())),
        };
        Ok(Trial { drop_in, template: id.map(Into::into) })
    }

    /// For a trial that an earlier process began. If the API server answers, it stays open: its
    /// change may not have been applied yet.
    pub(super) async fn resume_trial(&self, record: Record) -> Result<()> {
        if !record.refused && self.reaches_api_server().await {
            return Ok(());
        }
        self.take_back(record).await
    }

    /// Returns whether the change stays.
    pub(super) async fn conclude_trial(&self, record: Record) -> Result<bool> {
        sleep(SETTLING).await;
        if self.reaches_api_server().await {
            let folder = self.folder(&record.application);
            return folder.put_record(&Record { trial: None, ..record }).await.map(|()| true);
        }
        self.take_back(record).await.map(|()| false)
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

    async fn take_back(&self, mut record: Record) -> Result<()> {
        let key = record.application.clone();
        let (folder, name) = (self.folder(&key), key.in_daemon());
        warn!("{key}: the API server has not answered since the change, which is now taken back");
        // In this order, a crash can neither leave the change in place nor bring it back.
        record.refused = true;
        folder.put_record(&record).await?;
        self.daemon.distrust(&name);
        match record.trial.take().and_then(|trial| trial.drop_in) {
            Some(text) => folder.put_drop_in(&text).await?,
            None => folder.remove_drop_in().await?,
        }
        self.memory(&key).running = None;
        // A daemon that is down reads the files when it starts.
        if let Err(error) = self.daemon.revert(&name).await {
            warn!("{key}: {error}");
        }
        folder.put_record(&record).await
    }
}
