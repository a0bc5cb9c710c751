//! `org.bpfapp.Manager1`. The comments on its members are its published reference.

use std::{fs::File, os::fd::OwnedFd, sync::Arc};

use bpfapp_api::{
    Definition, Listing,
    bus::{ApplyOptions, Error, EventsOptions, Json, PullProgress, application_path},
    file::{MAX_DROP_IN_BYTES, check_size},
    findings::{Cost, Diagnosis, Plan},
    status::Status,
};
use zbus::{Connection, OwnedObjectPath, interface, message::Header, object_server::SignalEmitter};

use super::{
    access::{Action, Caller},
    map_access,
    pulling::{Overtaken, with_pull},
    statuses::{as_seen_by, statuses},
};
use crate::{
    app::{Call, no_such_application},
    commands::{self, off_thread},
    context::Context,
    disk::exclude_writers,
    inspect,
    jobs::{Answer, Cause, Control, Task},
    records::Records,
};

pub struct Manager {
    pub context: Arc<Context>,
    pub on_bus: bool,
}

#[interface(name = "org.bpfapp.Manager1")]
impl Manager {
    /// Each application's name, state, whether it is enforced, and its object. Anyone may call this.
    #[zbus(out_args("applications"))]
    async fn list(&self) -> Result<(Vec<(String, String, bool, OwnedObjectPath)>,), Error> {
        let row = |status: Status| {
            let path = application_path(&status.name).try_into()?;
            Ok::<_, Error>((status.name, status.state.to_string(), status.enforced, path))
        };
        Ok((statuses(&self.context, Vec::new())
            .await?
            .into_iter()
            .map(row)
            .collect::<Result<_, _>>()?,))
    }

    /// The object of one application. Anyone may call this.
    async fn get(&self, name: String) -> Result<OwnedObjectPath, Error> {
        let path = application_path(&name);
        statuses(&self.context, vec![name]).await?;
        Ok(path.try_into()?)
    }

    /// The named applications, or all of them, as a JSON list in the form that bpfappctl status
    /// prints. Anyone may call this; without org.bpfapp.read, the causes of faults are left out.
    async fn describe(
        &self,
        #[zbus(header)] header: Header<'_>,
        names: Vec<String>,
    ) -> Result<Json<Vec<Status>>, Error> {
        let caller = self.caller(&header);
        let mut shown = Vec::new();
        for status in statuses(&self.context, names).await? {
            shown.push(as_seen_by(Some(caller), status).await);
        }
        Ok(Json(shown))
    }

    /// Reads the settings and all drop-ins, and returns all statuses as JSON once each has been
    /// applied, has failed or has started to pull its image. With force, a change may leave a hook empty for a moment. Fails, after
    /// doing the rest, if the settings or a file that belongs to no application are bad.
    /// Needs org.bpfapp.manage.
    async fn reload(
        &self,
        #[zbus(header)] header: Header<'_>,
        force: bool,
    ) -> Result<Json<Vec<Status>>, Error> {
        self.caller(&header).require(Action::Manage, &[]).await?;
        commands::reload(&self.context, force).await?;
        statuses(&self.context, Vec::new()).await.map(Json)
    }

    /// Reads the files of one application, whether or not they are watched, and returns its status
    /// as JSON once they have been applied or have failed, or null if it has gone. With revert they
    /// declare an earlier version: a changed map does not prevent it, and nothing is pulled.
    /// Needs org.bpfapp.manage.
    async fn refresh(
        &self,
        #[zbus(header)] header: Header<'_>,
        name: &str,
        revert: bool,
    ) -> Result<Json<Option<Status>>, Error> {
        let name = self.caller(&header).require_for(Action::Manage, name).await?;
        let back = if revert { Cause::REVERT | Cause::FORCE } else { Cause::default() };
        self.context.jobs.ask(&name, Task::Pass(Cause::REFRESH | back)).await.map(Json)
    }

    /// Runs text as the drop-in of name, keeps it and a copy of its object, and returns the status
    /// as JSON. A refusal leaves nothing behind. Needs org.bpfapp.manage. The options are:
    /// source (s), the absolute path that errors name and that relative paths start from;
    /// object (h), a regular file or memfd to use in place of the file that bytecode names;
    /// runtime (b), to keep it only until the next boot; force (b), as for Reload;
    /// confirm_usec (t), to revert it unless Confirm is called within that time.
    async fn apply(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        name: &str,
        text: String,
        options: ApplyOptions,
    ) -> Result<Json<Status>, Error> {
        let (context, call) = (&self.context, checked_call(text, options)?);
        let name = self.caller(&header).require_for(Action::Manage, name).await?;
        let apply = || context.jobs.ask(&name, Task::Control(Control::Apply(call.clone())));
        let overtaken = context.latest_calls.overtake(&name);
        existing(&name, with_pull(context, connection, &name, &call, overtaken, apply).await)
    }

    /// Keeps a change that was applied with confirm_usec. Needs org.bpfapp.manage.
    async fn confirm(
        &self,
        #[zbus(header)] header: Header<'_>,
        name: &str,
    ) -> Result<Json<Status>, Error> {
        existing(name, self.control(&header, name, Control::Confirm).await)
    }

    /// Goes back to the version before. Returns its status as JSON, or null if that takes back a first
    /// version that was not confirmed. Needs org.bpfapp.manage.
    async fn rollback(
        &self,
        #[zbus(header)] header: Header<'_>,
        name: &str,
    ) -> Result<Json<Option<Status>>, Error> {
        self.control(&header, name, Control::Rollback).await.map(Json)
    }

    /// Undoes Apply or Rollback. Returns as JSON the status of what another directory still
    /// declares, or null. Needs org.bpfapp.manage.
    async fn remove(
        &self,
        #[zbus(header)] header: Header<'_>,
        name: &str,
    ) -> Result<Json<Option<Status>>, Error> {
        self.control(&header, name, Control::Remove).await.map(Json)
    }

    /// Switches an application on. Needs org.bpfapp.manage.
    async fn enable(
        &self,
        #[zbus(header)] header: Header<'_>,
        name: &str,
    ) -> Result<Json<Status>, Error> {
        existing(name, self.control(&header, name, Control::Enable(true)).await)
    }

    /// Switches an application off, which unloads its maps too. Needs org.bpfapp.manage.
    async fn disable(
        &self,
        #[zbus(header)] header: Header<'_>,
        name: &str,
    ) -> Result<Json<Status>, Error> {
        existing(name, self.control(&header, name, Control::Enable(false)).await)
    }

    /// Unloads every application and changes no file. Reload, or the daemon's next start, loads them
    /// again. Needs org.bpfapp.manage.
    async fn unload_all(&self, #[zbus(header)] header: Header<'_>) -> Result<(), Error> {
        self.caller(&header).require(Action::Manage, &[]).await?;
        commands::unload_all(&self.context).await
    }

    /// Returns the statuses as JSON once the named applications are attached to all the targets that
    /// exist now. Needs org.bpfapp.manage.
    async fn settle(
        &self,
        #[zbus(header)] header: Header<'_>,
        names: Vec<String>,
    ) -> Result<Json<Vec<Status>>, Error> {
        self.caller(&header).require(Action::Manage, &[]).await?;
        let known = statuses(&self.context, names.clone()).await?;
        let known = known.iter().filter_map(|status| status.name.parse().ok());
        commands::pass_all(&self.context, known, Cause::TARGETS).await;
        statuses(&self.context, names).await.map(Json)
    }

    /// Returns once the applications that select this interface of the daemon's network namespace
    /// are attached to it, or have failed to. Needs org.bpfapp.manage.
    async fn settle_interface(
        &self,
        #[zbus(header)] header: Header<'_>,
        ifindex: u32,
    ) -> Result<(), Error> {
        self.caller(&header).require(Action::Manage, &[]).await?;
        // Until then, it is not known who selects the interface.
        crate::systemd::until_ready().await;
        let names =
            off_thread(&self.context, move |context| context.network.followers_of(ifindex)).await;
        let names =
            names.map_err(|error| Error::Failed(format!("cannot list the interfaces: {error}")))?;
        commands::pass_all(&self.context, names, Cause::TARGETS).await;
        Ok(())
    }

    /// The merged drop-in, with the source of each value in a comment. Needs org.bpfapp.read.
    async fn cat(&self, #[zbus(header)] header: Header<'_>, name: &str) -> Result<String, Error> {
        let name = self.caller(&header).require_for(Action::Read, name).await?;
        off_thread(&self.context, move |context| {
            let failed = |fault: bpfapp_api::Fault| Error::Failed(fault.message);
            let listing = Listing::find(&context.paths, &name).map_err(failed)?;
            listing.main.as_ref().ok_or_else(|| no_such_application(&name))?;
            Ok(Definition::read(&name, &listing, exclude_writers)
                .map_err(failed)?
                .to_annotated_toml())
        })
        .await
    }

    /// Writes a map's entries to output and returns when all are written, so the caller must read
    /// meanwhile if it is a pipe. The form is one JSON array, or else KEY: VALUE lines. The globals
    /// are the maps .rodata, .data and .bss. Needs org.bpfapp.read.
    async fn dump_map(
        &self,
        #[zbus(header)] header: Header<'_>,
        name: &str,
        map: String,
        json: bool,
        output: zbus::OwnedFd,
    ) -> Result<(), Error> {
        let output = File::from(OwnedFd::from(output));
        let caller = self.caller(&header);
        self.with_map(caller, Action::Read, name, map, &[], move |map| map.dump(json, output)).await
    }

    /// One entry's value as JSON; for a per-CPU map, a list. A key is written as in a drop-in or as
    /// JSON, and text needs no quotes. In a data section it is a variable's name. Needs org.bpfapp.read.
    async fn get_map_entry(
        &self,
        #[zbus(header)] header: Header<'_>,
        name: &str,
        map: String,
        key: String,
    ) -> Result<String, Error> {
        let (caller, size) = (self.caller(&header), key.len());
        self.with_map(caller, Action::Read, name, map, &[size], move |map| map.get(&key)).await
    }

    /// Adds or replaces one entry. Needs org.bpfapp.write-maps.
    async fn set_map_entry(
        &self,
        #[zbus(header)] header: Header<'_>,
        name: &str,
        map: String,
        key: String,
        value: String,
    ) -> Result<(), Error> {
        let (caller, sizes) = (self.caller(&header), [key.len(), value.len()]);
        self.with_map(caller, Action::WriteMaps, name, map, &sizes, move |map| {
            map.set(&key, &value)
        })
        .await
    }

    /// Deletes one entry; in an array, it is zeroed. Needs org.bpfapp.write-maps.
    async fn delete_map_entry(
        &self,
        #[zbus(header)] header: Header<'_>,
        name: &str,
        map: String,
        key: String,
    ) -> Result<(), Error> {
        let (caller, size) = (self.caller(&header), key.len());
        self.with_map(caller, Action::WriteMaps, name, map, &[size], move |map| map.delete(&key))
            .await
    }

    /// A socket with a line of JSON for each record of a ring or perf buffer, until it is closed.
    /// The options are record (s), the name of the records' type, and force (b), to read even if
    /// another process does. Needs org.bpfapp.read, and with force org.bpfapp.write-maps too.
    async fn events(
        &self,
        #[zbus(header)] header: Header<'_>,
        name: &str,
        map: String,
        options: EventsOptions,
    ) -> Result<zbus::OwnedFd, Error> {
        let caller = self.caller(&header);
        let sizes = [options.record.as_ref().map_or(0, String::len)];
        let require = |action| caller.require_for_map(action, name, &map, &sizes);
        let name = require(Action::Read).await?;
        if options.force == Some(true) {
            require(Action::WriteMaps).await?;
        }
        let context = self.context.clone();
        let socket =
            off_thread(&self.context, move |_| Records::subscribe(&context, name, map, options));
        socket.await.map(Into::into)
    }

    /// What Apply would do with the same arguments, as JSON. It changes and loads nothing. Needs
    /// org.bpfapp.manage, since the daemon reads the files that the text names.
    async fn plan(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        name: &str,
        text: String,
        options: ApplyOptions,
    ) -> Result<Json<Plan>, Error> {
        let call = checked_call(text, options)?;
        let name = self.caller(&header).require_for(Action::Manage, name).await?;
        let plan = || {
            let (name, call) = (name.clone(), call.clone());
            off_thread(&self.context, move |context| inspect::plan::of_call(context, &name, &call))
        };
        with_pull(&self.context, connection, &name, &call, Overtaken::default(), plan)
            .await
            .map(Json)
    }

    /// The pulls that are under way: application, image, bytes received, bytes in all or 0, and
    /// microseconds since the last were received. Anyone may call this.
    #[zbus(out_args("pulls"))]
    fn pulls(&self) -> (Vec<PullProgress>,) {
        (self.context.pulls.list(),)
    }

    /// Has the kernel count every program's runs until the descriptor is closed. Needs org.bpfapp.read.
    async fn enable_statistics(
        &self,
        #[zbus(header)] header: Header<'_>,
    ) -> Result<zbus::OwnedFd, Error> {
        self.caller(&header).require(Action::Read, &[]).await?;
        let enabled = aya::sys::enable_stats(aya::sys::Stats::RunTime);
        enabled
            .map(Into::into)
            .map_err(|error| Error::Failed(format!("cannot count runs: {}", error.io_error)))
    }

    /// Each program's or chain's runs and nanoseconds so far, as JSON. Needs org.bpfapp.read.
    async fn costs(&self, #[zbus(header)] header: Header<'_>) -> Result<Json<Vec<Cost>>, Error> {
        self.caller(&header).require(Action::Read, &[]).await?;
        Ok(Json(off_thread(&self.context, inspect::costs::costs).await))
    }

    /// What the kernel supports and other tools' programs on our hooks, as JSON. Needs org.bpfapp.read.
    async fn diagnose(&self, #[zbus(header)] header: Header<'_>) -> Result<Json<Diagnosis>, Error> {
        self.caller(&header).require(Action::Read, &[]).await?;
        Ok(Json(off_thread(&self.context, inspect::doctor::diagnose).await))
    }

    /// An application has appeared, changed or gone.
    #[zbus(signal)]
    pub async fn changed(emitter: &SignalEmitter<'_>, name: &str) -> zbus::Result<()>;
}

impl Manager {
    fn caller<'a>(&self, header: &'a Header<'a>) -> Caller<'a> {
        Caller { on_bus: self.on_bus, header }
    }

    async fn control(&self, header: &Header<'_>, name: &str, control: Control) -> Answer {
        let name = self.caller(header).require_for(Action::Manage, name).await?;
        self.context.latest_calls.overtake(&name);
        self.context.jobs.ask(&name, Task::Control(control)).await
    }

    async fn with_map<T: Send + 'static>(
        &self,
        caller: Caller<'_>,
        action: Action,
        name: &str,
        map: String,
        text_sizes: &[usize],
        work: impl FnOnce(map_access::Access<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let name = caller.require_for_map(action, name, &map, text_sizes).await?;
        off_thread(&self.context, move |context| map_access::with(context, &name, &map, work)).await
    }
}

fn checked_call(text: String, options: ApplyOptions) -> Result<Arc<Call>, Error> {
    check_size(text.len() as u64, MAX_DROP_IN_BYTES)
        .map_err(|error| Error::InvalidArgument(format!("the drop-in is refused: {error}")))?;
    options.validate().map_err(Error::InvalidArgument)?;
    Ok(Call::new(text, options))
}

fn existing(name: &str, answer: Answer) -> Result<Json<Status>, Error> {
    answer?.map(Json).ok_or_else(|| no_such_application(name))
}
