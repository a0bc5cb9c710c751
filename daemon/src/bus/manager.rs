//! `org.bpfapp.Manager1`. The proxy in `bpfapp_api::bus` says what each member does.

use std::{fs::File, io::BufWriter, os::fd::OwnedFd, sync::Arc};

use bpfapp_api::{
    Name,
    bus::{ApplyOptions, Error, Json, application_path},
    file::{MAX_DROP_IN_BYTES, check_size},
    status::Status,
};
use bpfapp_object::Role;
use zbus::{OwnedObjectPath, interface, object_server::SignalEmitter};

use crate::{
    app::no_such_application,
    context::Context,
    events::{off_thread, reload},
    jobs::{Answer, Control, Task},
    maps::TypedMap,
};

pub struct Manager(pub Arc<Context>);

#[interface(name = "org.bpfapp.Manager1")]
impl Manager {
    async fn list(&self) -> Result<Vec<(String, String, bool, OwnedObjectPath)>, Error> {
        let row = |status: Status| {
            let path = application_path(&status.name).try_into()?;
            Ok((status.name, status.state.to_string(), status.enforced, path))
        };
        statuses(&self.0, Vec::new()).await?.into_iter().map(row).collect()
    }

    async fn describe(&self, names: Vec<String>) -> Result<Json<Vec<Status>>, Error> {
        statuses(&self.0, names).await.map(Json)
    }

    async fn reload(&self, force: bool) -> Result<Json<Vec<Status>>, Error> {
        reload(&self.0, force).await?;
        self.describe(Vec::new()).await
    }

    async fn apply(
        &self,
        name: &str,
        text: String,
        options: ApplyOptions,
    ) -> Result<Json<Status>, Error> {
        check_size(text.len() as u64, MAX_DROP_IN_BYTES)
            .map_err(|error| Error::InvalidArgument(format!("the drop-in is refused: {error}")))?;
        self.control_existing(name, Control::Apply { text, options }).await
    }

    async fn remove(&self, name: &str) -> Result<Json<Option<Status>>, Error> {
        self.control(name, Control::Remove).await.map(Json)
    }

    async fn enable(&self, name: &str) -> Result<Json<Status>, Error> {
        self.control_existing(name, Control::Enable(true)).await
    }

    async fn disable(&self, name: &str) -> Result<Json<Status>, Error> {
        self.control_existing(name, Control::Enable(false)).await
    }

    async fn dump_map(
        &self,
        name: String,
        map: String,
        json: bool,
        output: zbus::OwnedFd,
    ) -> Result<(), Error> {
        let output = File::from(OwnedFd::from(output));
        off_thread(&self.0, move |context| dump_map(context, &name, &map, json, output)).await
    }

    #[zbus(signal)]
    pub async fn changed(emitter: &SignalEmitter<'_>, name: &str) -> zbus::Result<()>;
}

impl Manager {
    async fn control(&self, name: &str, control: Control) -> Answer {
        let name: Name = name.parse().map_err(Error::InvalidArgument)?;
        self.0.jobs.ask(&name, Task::Control(control)).await
    }

    async fn control_existing(&self, name: &str, control: Control) -> Result<Json<Status>, Error> {
        self.control(name, control).await?.map(Json).ok_or_else(|| no_such_application(name))
    }
}

/// The named applications, or all of them, as the kernel has them now.
pub async fn statuses(context: &Arc<Context>, names: Vec<String>) -> Result<Vec<Status>, Error> {
    off_thread(context, move |context| {
        context.catch_up();
        let named =
            |name: &String| context.board.get(name).ok_or_else(|| no_such_application(name));
        let entries = match names.is_empty() {
            true => context.board.all(),
            false => names.iter().map(named).collect::<Result<_, _>>()?,
        };
        Ok(entries.iter().map(|entry| context.observe(entry)).collect())
    })
    .await
}

fn dump_map(
    context: &Context,
    name: &str,
    map: &str,
    json: bool,
    output: File,
) -> Result<(), Error> {
    context.catch_up();
    let entry = context.board.get(name).ok_or_else(|| no_such_application(name))?;
    let version = entry.report.lock().version.clone();
    let version = version
        .ok_or_else(|| Error::NoSuchMap(format!("{name} is not loaded, so it has no maps")))?;
    let bytecode = context.store.bytecode(version.application().bytecode);
    let object = bytecode.map_err(|fault| Error::Failed(fault.message))?.object;
    let (Some(pinned), Some(declared)) = (version.maps.get(map), object.map(map)) else {
        let mut maps: Vec<_> = object.maps.iter().collect();
        maps.sort_by_key(|map| map.role != Role::Declared);
        let maps: Vec<_> = maps.iter().map(|map| map.name.as_str()).collect();
        return Err(Error::NoSuchMap(format!(
            "no map {map:?} in {name}\n  it has: {}",
            maps.join(", ")
        )));
    };
    TypedMap::open(pinned.id, &object, declared)
        .and_then(|map| map.dump(json, &mut BufWriter::with_capacity(64 << 10, output)))
        .map_err(|error| Error::Failed(format!("cannot dump map {map} of {name}: {error}")))
}
