//! Making one application's files, and so the kernel, what the cluster declares.

use std::collections::BTreeSet;

use anyhow::{Error, Result, anyhow};
use bpfapp_api::{Digest, Release, status::Status};
use tokio::time::sleep;
use tracing::warn;

use super::{Agent, folder::Record, report::Report, trial::SETTLING};
use crate::{
    cluster::{Application, Node},
    names::Key,
    placement,
    resources::{
        spec::Spec,
        status::{Load, Verdict},
    },
    sources::Source,
    template::{self, Files, Owner, Surroundings, Template},
};

/// Why the declared generation is not given to the daemon.
enum Obstacle {
    /// Nothing of the application is to run here.
    Off(Report),
    /// The same, as this node's step in a rollout.
    OffInTurn(Report),
    /// What runs stays.
    Stay(Report),
}

fn invalid(message: impl Into<String>) -> Obstacle {
    Obstacle::Stay(Report::new(Verdict::Error, Load::Failed, message))
}

fn awaited(load: Load, message: impl Into<String>) -> Obstacle {
    Obstacle::Stay(Report::new(Verdict::Pending, load, message))
}

fn not_for_us(load: Load, message: impl Into<String>) -> Report {
    Report::new(Verdict::Success, load, message)
}

impl Agent {
    pub(super) async fn converge(
        &self,
        key: &Key,
        application: &Application,
        node: &Node,
    ) -> Report {
        let report = self.try_to_converge(key, application, node).await;
        let report = report.unwrap_or_else(|error| Report::blind(Verdict::Error, &error));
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
                Some(record) => Ok(Report { status: self.stay(key, record).await?, ..report }),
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

    async fn stay(&self, key: &Key, mut record: Record) -> Result<Option<Status>> {
        self.memory(key).guests.clear();
        let mut status = self.daemon.status(&key.in_daemon()).await?;
        if self.settle_trial(&mut record, status.as_ref()).await? {
            status = self.daemon.status(&key.in_daemon()).await?;
        }
        let Some(changed) = self.keep_up_running(key, status.as_ref()).await? else {
            return Ok(status);
        };
        if let Some(running) = self.folder(key).running(Some(&changed)) {
            self.sweep(&record, &running.id, None);
        }
        Ok(Some(changed))
    }

    async fn plan(
        &self,
        key: &Key,
        application: &Application,
        node: &Node,
        record: Option<&Record>,
    ) -> Result<(Template, Files), Obstacle> {
        let admitted = self.tenants.admit(key);
        if application.spec.as_ref().is_ok_and(|spec| !spec.node_selector.matches(&node.labels)) {
            let report = not_for_us(Load::NotSelected, "nodeSelector does not match this node");
            // No generation is to blame if the one that it has would leave the node too.
            let earlier = record.and_then(|record| record.selector.as_ref());
            if admitted.is_err() || earlier.is_some_and(|it| !it.matches(&node.labels)) {
                return Err(Obstacle::Off(report));
            }
            return Err(self.leave(key, application, record, report).await);
        }
        let barred = |cause| Obstacle::Off(Report::new(Verdict::Error, Load::NotLoaded, cause));
        admitted.map_err(barred)?;
        let spec = application.spec.as_ref().map_err(invalid)?;
        let reported_kernel = match node.kernel.as_str() {
            "" => self.kernel.clone(),
            reported => Release::new(reported),
        };
        if !template::is_for_kernel(spec, &reported_kernel).map_err(invalid)? {
            let message = format!("no kernel mapping matches {reported_kernel}");
            let report = not_for_us(Load::NoKernelMapping, message);
            return Err(self.leave(key, application, record, report).await);
        }
        if let Some(taint) = placement::gate(spec, node).filter(|_| record.is_none()) {
            let message = format!("it does not tolerate the taint {}", taint.key);
            return Err(Obstacle::Off(not_for_us(Load::Held, message)));
        }
        let sources = Source::all_of(key, spec);
        self.followed.add(key, &sources, &self.cluster, &self.queue);
        let sources =
            self.followed.read(sources).await.map_err(|cause| awaited(Load::NotLoaded, cause))?;
        let owner = self.map_owner(key, spec).await?;
        let (running_kernel, primary_interface) =
            (self.kernel.clone(), self.primary_interface.lock().clone());
        let surroundings =
            Surroundings { reported_kernel, running_kernel, primary_interface, sources, owner };
        let generation = application.generation;
        let built = Template::build(key, generation, spec, &surroundings).map_err(invalid)?;

        if record.is_some_and(|record| record.refused && record.turn == Some(generation)) {
            return Err(Obstacle::Stay(Report::refused(generation)));
        }
        self.take_turn(key, application, record).await?;
        Ok(built)
    }

    /// Fails while this generation must wait for the node's turn. Returns whether it needed one.
    async fn take_turn(
        &self,
        key: &Key,
        application: &Application,
        record: Option<&Record>,
    ) -> Result<bool, Obstacle> {
        // The first is new to every node, so each needs a turn or all would get it at once.
        let (generation, is_first) = (application.generation, application.generation == 1);
        if !application.spec.as_ref().is_ok_and(|spec| spec.rollout.is_some())
            || record.map_or(!is_first, |record| record.turn == Some(generation))
        {
            return Ok(false);
        }
        let state = self.state_of(key).filter(|state| state.application_uid == application.uid);
        if state.and_then(|it| it.turn_for(generation)).is_some() {
            return Ok(true);
        }
        match self.daemon.status(&key.in_daemon()).await {
            // A node that runs nothing has nothing to lose.
            Ok(status) if !is_first && status.as_ref().is_none_or(|it| it.programs.is_empty()) => {
                Ok(false)
            }
            _ => Err(awaited(Load::Queued, "waiting for this node's turn in the rollout")),
        }
    }

    /// For a generation that is not for this node.
    async fn leave(
        &self,
        key: &Key,
        application: &Application,
        record: Option<&Record>,
        report: Report,
    ) -> Obstacle {
        if record.is_none() {
            return Obstacle::Off(report);
        }
        match self.take_turn(key, application, record).await {
            Ok(true) => Obstacle::OffInTurn(report),
            Ok(false) => Obstacle::Off(report),
            Err(queued) => queued,
        }
    }

    async fn map_owner(&self, key: &Key, spec: &Spec) -> Result<Option<Owner>, Obstacle> {
        let selector = &spec.map_owner_selector;
        if selector.is_empty() {
            return Ok(None);
        }
        let matching = self.applications.all().filter(|(other, application)| {
            other.namespace == key.namespace
                && other != key
                && selector.matches(&application.labels)
        });
        let owner = match &matching.map(|(owner, _)| owner).collect::<Vec<_>>()[..] {
            [] => return Err(awaited(Load::NotLoaded, "mapOwnerSelector matches no application")),
            [owner] => owner.clone(),
            [one, other, ..] => {
                return Err(invalid(format!("mapOwnerSelector matches both {one} and {other}")));
            }
        };
        let name = owner.in_daemon();
        match self.daemon.peek(&name).await.map_err(|error| invalid(error.to_string()))? {
            Some(status) if !status.programs.is_empty() => {
                Ok(Some(Owner { name, maps: status.maps }))
            }
            _ => Err(awaited(
                Load::NotLoaded,
                format!("{owner}, which owns its maps, is not loaded on this node"),
            )),
        }
    }

    async fn apply(
        &self,
        key: &Key,
        application: &Application,
        record: Option<Record>,
        template: &Template,
        files: Files,
    ) -> Result<Report> {
        let (folder, id) = (self.folder(key), template.id());
        // Nothing is kept for an application whose name another's file has.
        folder.drop_in()?;
        let mut record = self.record_for(key, application, record, &id).await?;
        folder.put_record(&record).await?;
        folder.put_template(template, files).await?;
        self.memory(key).guests = template.guests().cloned().collect();
        let pods = self.pods.all();
        let text = template.render(&pods).map_err(|cause| anyhow!(cause))?;
        let mut status = self.submit(key, &text).await?;
        if record.inherited && !folder.runs(status.as_ref(), &id) {
            status = self.force(key, &id, status).await?;
        }
        if !folder.runs(status.as_ref(), &id)
            && self.keep_up_running(key, status.as_ref()).await?.is_some()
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
            let status = self.daemon.status(&key.in_daemon()).await?;
            return Ok(Report { status, ..Report::refused(application.generation) });
        }
        Ok(Report::of(status, &id, &folder).noting(template.barred(&pods)))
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
            // With files, it is an administrator's application of the same name.
            Ok(Some(status)) if status.files.iter().all(|file| folder.is_drop_in(file)) => {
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
