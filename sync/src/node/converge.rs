//! Making one application's files, and so the kernel, what the cluster declares.

use anyhow::Result;
use bpfapp_api::{Digest, status::Status};
use tokio::time::sleep;

use super::{
    Agent,
    plan::Obstacle,
    record::Record,
    report::Report,
    running::{running_image, runs_on_earlier_image},
    trial::SETTLING,
};
use crate::{
    cluster::{Application, Node},
    names::Key,
    resources::status::{Load, Verdict},
    sources::Source,
    template::{Files, Template},
};

impl Agent {
    pub(super) async fn converge(
        &self,
        key: &Key,
        application: &Application,
        node: &Node,
    ) -> Report {
        let report = self.try_to_converge(key, application, node).await;
        let mut report = report.unwrap_or_else(|error| Report::blind(Verdict::Error, &error));
        if let Some(status) = report.status.as_ref().filter(|_| report.load == Load::Refused)
            && let Some(running) = self.folder(key).running(Some(status))
            && running.generation == application.generation
        {
            report.message += &format!("\nbut bpfappd still runs it: {}", status.message);
        }
        if !report.is_blind {
            let running = self.folder(key).running_template(report.status.as_ref());
            let mut sources = running.map(|it| it.sources()).unwrap_or_default();
            sources.extend(application.spec.iter().flat_map(|spec| Source::all_of(key, spec)));
            self.followed.keep_only(key, &sources);
        }
        report
    }

    async fn try_to_converge(
        &self,
        key: &Key,
        application: &Application,
        node: &Node,
    ) -> Result<Report> {
        let record = self.record_of(key, application).await?;
        match self.plan(key, application, node, record.as_ref()).await {
            Ok((template, files)) => self.apply(key, application, record, &template, files).await,
            Err(Obstacle::Off(report)) => Ok(self.unload(key).await.err().unwrap_or(report)),
            Err(Obstacle::OffInTurn(report)) => {
                let report = self.unload(key).await.err().unwrap_or(report);
                // At the pace of any other change, which leaves time to stop a mistake.
                sleep(SETTLING).await;
                Ok(report)
            }
            Err(Obstacle::Stay(report)) => match record {
                Some(record) => {
                    let status = self.stay(key, application.generation, record).await?;
                    Ok(Report { status, ..report })
                }
                None => Ok(report),
            },
        }
    }

    /// If it was deleted and made anew and we saw neither, it takes over what runs.
    async fn record_of(&self, key: &Key, application: &Application) -> Result<Option<Record>> {
        let folder = self.folder(key);
        let Some(mut record) = folder.record()? else { return Ok(None) };
        if record.refused {
            self.settle_trial(&mut record, None).await?;
        }
        if record.uid != application.uid {
            record = Record {
                selector: record.selector,
                inherited: !record.uid.is_empty(),
                ..Record::new(key.clone(), application.uid.clone())
            };
            folder.put_record(&record).await?;
        }
        Ok(Some(record))
    }

    async fn stay(&self, key: &Key, generation: i64, mut record: Record) -> Result<Option<Status>> {
        self.memory(key).guests.clear();
        let mut status = self.daemon.status(&key.in_daemon()).await?;
        if !record.refused && self.settle_trial(&mut record, status.as_ref()).await? {
            status = self.daemon.status(&key.in_daemon()).await?;
        }
        if record.refused && record.trial.is_some() {
            // What runs is the change that is being taken back.
            return Ok(status);
        }
        let Some(changed) = self.keep_up_running(&record, generation, status.as_ref()).await?
        else {
            return Ok(status);
        };
        if let Some(running) = self.folder(key).running(Some(&changed)) {
            self.sweep(&record, &running.id, None);
        }
        Ok(Some(changed))
    }

    async fn apply(
        &self,
        key: &Key,
        application: &Application,
        record: Option<Record>,
        template: &Template,
        files: Files,
    ) -> Result<Report> {
        let (folder, id, generation) = (self.folder(key), template.id(), application.generation);
        // Nothing is kept for an application whose name another's file has.
        folder.drop_in()?;
        let mut record = self.record_for(key, application, record, &id).await?;
        if template.has_image() && self.note_image(&mut record, generation).await? {
            return self.taken_back(key, generation).await;
        }
        folder.put_record(&record).await?;
        folder.put_template(template, files).await?;
        self.memory(key).guests = template.guests().cloned().collect();
        let pods = self.pods.all();
        let text = template.render(&pods, record.image_of(generation))?;
        let mut status = self.submit(key, &text).await?;
        if record.inherited && !folder.runs(status.as_ref(), &id) {
            status = self.force(key, &id, status).await?;
        }
        if !folder.runs(status.as_ref(), &id)
            && self.keep_up_running(&record, generation, status.as_ref()).await?.is_some()
        {
            status = self.submit(key, &text).await?;
        }
        self.sweep(&record, &id, status.as_ref());
        if folder.runs(status.as_ref(), &id) {
            self.memory(key).running = Some(Digest::of(text.as_bytes()));
            if std::mem::take(&mut record.inherited) {
                folder.put_record(&record).await?;
            }
        }
        if self.settle_trial(&mut record, status.as_ref()).await? {
            return self.taken_back(key, generation).await;
        }
        Ok(Report::of(status, &id, &folder).noting(template.barred(&pods)))
    }

    async fn taken_back(&self, key: &Key, generation: i64) -> Result<Report> {
        let status = self.daemon.status(&key.in_daemon()).await?;
        Ok(Report { status, ..Report::refused(generation) })
    }

    /// Once a generation runs, it keeps its digest: else any edit of the drop-in, as for a pod,
    /// could upgrade it with no turn and no trial. Returns whether it was taken back instead.
    async fn note_image(&self, record: &mut Record, generation: i64) -> Result<bool> {
        let folder = self.folder(&record.application);
        let status = self.daemon.status(&record.application.in_daemon()).await?;
        let status = status.as_ref().filter(|status| {
            !record.inherited
                && status.files.first().is_some_and(|file| folder.is_drop_in(file))
                && folder.running(Some(status)).is_some_and(|it| it.generation == generation)
                && !runs_on_earlier_image(Some(status))
        });
        let Some(image) = running_image(status) else { return Ok(false) };
        record.image = Some((generation, image));
        // Before another edit, after which the daemon need not keep the image to go back to.
        self.settle_trial(record, status).await
    }

    /// A deleted application's maps must not keep out the one that replaces it. Each version that
    /// the daemon has refused is tried so once.
    async fn force(&self, key: &Key, id: &str, status: Option<Status>) -> Result<Option<Status>> {
        let refused = status.as_ref().filter(|status| status.state.is_faulty());
        let attempt = refused.map(|status| (id.to_owned(), status.desired_digest.clone()));
        if attempt.is_none() || self.memory(key).forced == attempt {
            return Ok(status);
        }
        let status = self.daemon.revert(&key.in_daemon()).await?;
        self.memory(key).forced = attempt;
        Ok(status)
    }

    /// Keeps the files of template `id`, of the one that runs and of the way back.
    fn sweep(&self, record: &Record, id: &str, status: Option<&Status>) {
        let folder = self.folder(&record.application);
        let running = folder.running(status).map(|running| running.id);
        let earlier = record.trial.as_ref().and_then(|trial| trial.template.as_deref());
        folder.sweep([Some(id), running.as_deref(), earlier].into_iter().flatten());
    }

    /// Returns once the daemon has applied or refused this drop-in.
    pub(super) async fn submit(&self, key: &Key, text: &str) -> Result<Option<Status>> {
        let (folder, name) = (self.folder(key), key.in_daemon());
        if folder.drop_in()?.as_deref() != Some(text) {
            self.daemon.distrust(&name);
            folder.put_drop_in(text).await?;
        }
        self.daemon.status(&name).await
    }
}
