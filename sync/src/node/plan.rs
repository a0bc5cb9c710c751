//! Whether a generation is for this node, and for now, and if so its template.

use bpfapp_api::Release;

use super::{Agent, record::Record, report::Report};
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
pub enum Obstacle {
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
    pub(super) async fn plan(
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
        let is_stale = !node.boot.is_empty() && node.boot != self.boot;
        if is_stale && reported_kernel != self.kernel && template::depends_on_kernel(spec) {
            let message = format!("the Node still reports {reported_kernel}, from an earlier boot");
            return Err(awaited(Load::NotLoaded, message));
        }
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
}
