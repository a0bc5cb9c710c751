//! Making one application's files, and so the kernel, what the cluster declares.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use bpfapp_api::{Digest, Release, status::Status};

use super::{Agent, folder::Record, report::Report};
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
    /// What runs stays.
    Stay(Report),
}

fn invalid(message: impl Into<String>) -> Obstacle {
    Obstacle::Stay(Report::new(Verdict::Error, Load::Failed, message))
}

fn awaited(load: Load, message: impl Into<String>) -> Obstacle {
    Obstacle::Stay(Report::new(Verdict::Pending, load, message))
}

fn not_for_us(load: Load, message: impl Into<String>) -> Obstacle {
    Obstacle::Off(Report::new(Verdict::Success, load, message))
}

/// The id of the template that the daemon runs.
pub fn running_id(status: Option<&Status>) -> Option<&str> {
    template::described(&status?.description).map(|(_, id)| id)
}

impl Agent {
    pub(super) async fn converge(
        &self,
        key: &Key,
        application: &Application,
        node: &Node,
    ) -> Report {
        self.try_to_converge(key, application, node).await.unwrap_or_else(|error| {
            Report::new(Verdict::Error, Load::NotLoaded, format!("{error:#}")).retried()
        })
    }

    async fn try_to_converge(
        &self,
        key: &Key,
        application: &Application,
        node: &Node,
    ) -> Result<Report> {
        let mut record = self.folder(key).record()?;
        // One that was deleted and made anew starts afresh, even if we saw neither.
        if record.take_if(|record| record.uid != application.uid).is_some()
            && let Err(failure) = self.unload(key).await
        {
            return Ok(failure);
        }
        match self.plan(key, application, node, record.as_ref()).await {
            Ok((template, files)) => self.apply(key, application, record, &template, files).await,
            Err(Obstacle::Off(report)) => Ok(self.unload(key).await.err().unwrap_or(report)),
            Err(Obstacle::Stay(report)) if record.is_none() => Ok(report),
            Err(Obstacle::Stay(report)) => {
                self.memory(key).guests.clear();
                let status = self.daemon.status(&key.in_daemon()).await?;
                let followed = self.follow_pods_with_running(key, status.as_ref()).await?;
                Ok(Report { status: followed.or(status), ..report })
            }
        }
    }

    async fn plan(
        &self,
        key: &Key,
        application: &Application,
        node: &Node,
        record: Option<&Record>,
    ) -> Result<(Template, Files), Obstacle> {
        if application.spec.as_ref().is_ok_and(|spec| !spec.node_selector.matches(&node.labels)) {
            return Err(not_for_us(Load::NotSelected, "nodeSelector does not match this node"));
        }
        let barred = |cause| Obstacle::Off(Report::new(Verdict::Error, Load::NotLoaded, cause));
        self.tenants.admit(key).map_err(barred)?;
        let spec = application.spec.as_ref().map_err(invalid)?;
        let reported_kernel = match node.kernel.as_str() {
            "" => self.kernel.clone(),
            reported => Release::new(reported),
        };
        if !template::is_for_kernel(spec, &reported_kernel).map_err(invalid)? {
            let message = format!("no kernel mapping matches {reported_kernel}");
            return Err(not_for_us(Load::NoKernelMapping, message));
        }
        if let Some(taint) = placement::gate(spec, node).filter(|_| record.is_none()) {
            return Err(not_for_us(
                Load::Held,
                format!("it does not tolerate the taint {}", taint.key),
            ));
        }
        let sources = Source::all_of(key, spec);
        self.followed.set(key, &sources, &self.cluster, &self.queue);
        let sources =
            self.followed.read(sources).await.map_err(|cause| awaited(Load::NotLoaded, cause))?;
        let owner = self.map_owner(key, spec).await?;
        let (running_kernel, primary_interface) =
            (self.kernel.clone(), self.primary_interface.lock().clone());
        let surroundings =
            Surroundings { reported_kernel, running_kernel, primary_interface, sources, owner };
        let generation = application.generation;
        let built = Template::build(key, generation, spec, &surroundings).map_err(invalid)?;

        let begun = record.filter(|record| record.turn == Some(generation));
        if begun.is_some_and(|record| record.refused) {
            return Err(Obstacle::Stay(Report::refused(generation)));
        }
        let state = self.state_of(key).filter(|state| state.application_uid == application.uid);
        if spec.rollout.is_some()
            && begun.is_none()
            && state.and_then(|it| it.turn_for(generation)).is_none()
        {
            return Err(awaited(Load::Queued, "waiting for this node's turn in the rollout"));
        }
        Ok(built)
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
        let record = self.record_for(key, application, record).await?;
        folder.put_record(&record).await?;
        folder.put_template(template, files).await?;
        self.memory(key).guests = template.guests().cloned().collect();
        let pods = self.pods.all();
        let text = template.render(&pods).map_err(|cause| anyhow!(cause))?;
        let mut status = self.submit(key, &text).await?;
        if running_id(status.as_ref()) != Some(&id)
            && self.follow_pods_with_running(key, status.as_ref()).await?.is_some()
        {
            status = self.submit(key, &text).await?;
        }
        let running = running_id(status.as_ref());
        let earlier = record.trial.as_ref().and_then(|trial| trial.template.as_deref());
        folder.sweep([Some(&*id), running, earlier].into_iter().flatten());
        let runs = running == Some(&id);
        if runs {
            self.memory(key).running = Some(Digest::of(text.as_bytes()));
        }
        if runs && record.trial.is_some() && !self.conclude_trial(record).await? {
            let status = self.daemon.status(&key.in_daemon()).await?;
            return Ok(Report { status, ..Report::refused(application.generation) });
        }
        Ok(Report::of(status, &id, &folder).noting(template.barred(&pods)))
    }

    /// Gives the version that runs the pods that there are now, while it is not the declared one.
    /// Returns the status if that took a change.
    async fn follow_pods_with_running(
        &self,
        key: &Key,
        status: Option<&Status>,
    ) -> Result<Option<Status>> {
        let running = running_id(status).and_then(|id| self.folder(key).template(id));
        let Some(running) = running.filter(|running| running.guests().next().is_some()) else {
            return Ok(None);
        };
        self.memory(key).guests.extend(running.guests().cloned());
        let text = running.render(&self.pods.all()).map_err(|cause| anyhow!(cause))?;
        let digest = Some(Digest::of(text.as_bytes()));
        if self.memory(key).running == digest {
            return Ok(None);
        }
        let status = self.submit(key, &text).await?;
        self.memory(key).running = digest;
        Ok(status)
    }

    /// Returns once the daemon has applied or refused this drop-in.
    async fn submit(&self, key: &Key, text: &str) -> Result<Option<Status>> {
        let (folder, name) = (self.folder(key), key.in_daemon());
        if folder.drop_in()?.as_deref() != Some(text) {
            self.daemon.distrust(&name);
            folder.put_drop_in(text).await?;
        }
        self.daemon.status(&name).await
    }

    /// Leaves nothing of the application in the kernel or on the disk.
    pub(super) async fn unload(&self, key: &Key) -> Result<(), Report> {
        self.followed.set(key, &BTreeSet::new(), &self.cluster, &self.queue);
        self.memory(key).guests.clear();
        let (folder, name) = (self.folder(key), key.in_daemon());
        let failed =
            |cause: String| Report::new(Verdict::Error, Load::UnloadError, cause).retried();
        let on_disk = |error: anyhow::Error| failed(format!("{error:#}"));
        if folder.record().map_err(on_disk)?.is_none() {
            return Ok(());
        }
        self.daemon.distrust(&name);
        folder.remove_drop_in().await.map_err(on_disk)?;
        match self.daemon.status(&name).await {
            // It unloads at its next start.
            Err(error) => {
                Err(Report::new(Verdict::Pending, Load::NotLoaded, error.to_string()).retried())
            }
            // With files, it is an administrator's application of the same name.
            Ok(Some(status)) if status.files.iter().all(|file| folder.is_drop_in(file)) => {
                let cause = format!("cannot unload: {}", status.message);
                Err(Report { status: Some(status), ..failed(cause) })
            }
            Ok(_) => folder.remove().map_err(on_disk),
        }
    }
}
