//! The `org.bpfapp.Application1` objects, their ObjectManager and their signals.

use std::{collections::HashMap, sync::Arc};

use bpfapp_api::{
    bus::{MANAGER_PATH, application_name, application_path},
    status::Status,
};
use zbus::{
    Connection, ObjectPath, OwnedObjectPath, Variant, fdo, interface, message::Header,
    object_server::SignalEmitter,
};

use super::{
    access::Caller,
    manager::Manager,
    statuses::{as_seen_by, statuses},
};
use crate::{board::Change, context::Context};

const INTERFACE: &str = "org.bpfapp.Application1";

type Properties = HashMap<&'static str, Variant<'static>>;
type Interfaces = HashMap<&'static str, Properties>;

fn programs(status: &Status) -> Vec<(String, String, u32)> {
    status
        .programs
        .iter()
        .map(|program| (program.name.clone(), program.kind.clone(), program.id))
        .collect()
}

fn links(status: &Status) -> Vec<(String, String, String, String)> {
    let links = status
        .programs
        .iter()
        .flat_map(|program| program.links.iter().map(move |link| (program, link)));
    links
        .map(|(program, link)| {
            (
                program.name.clone(),
                link.target.clone(),
                link.state.to_string(),
                link.message.clone(),
            )
        })
        .collect()
}

fn maps(status: &Status) -> Vec<(String, String, u32, String)> {
    status
        .maps
        .iter()
        .map(|map| (map.name.clone(), map.kind.clone(), map.id, map.pin.clone()))
        .collect()
}

pub struct Application(pub Arc<Context>);

/// Declares each property once, for both its getter and the signals.
macro_rules! properties {
    ($($(#[doc = $doc:literal])* $getter:ident $name:literal: $kind:ty = $read:expr;)*) => {
        #[interface(name = "org.bpfapp.Application1")]
        impl Application {
            $(
                $(#[doc = $doc])*
                #[zbus(property, name = $name)]
                async fn $getter(
                    &self,
                    #[zbus(signal_emitter)] object: SignalEmitter<'_>,
                    #[zbus(header)] header: Option<Header<'_>>,
                ) -> fdo::Result<$kind> {
                    let read: fn(&Status) -> $kind = $read;
                    let caller = header.as_ref().map(|header| Caller { on_bus: object.connection().is_bus(), header });
                    Ok(read(&as_seen_by(caller, self.status(object.path()).await?).await))
                }
            )*
        }

        fn properties(status: &Status) -> Properties {
            HashMap::from([$(($name, {
                let read: fn(&Status) -> $kind = $read;
                read(status).into()
            })),*])
        }
    };
}

properties! {
    name "Name": String = |status| status.name.clone();
    description "Description": String = |status| status.description.clone();
    /// ready, waiting, degraded, failed or disabled.
    state "State": String = |status| status.state.to_string();
    /// Some version runs with every link attached, optional ones aside.
    enforced "Enforced": bool = |status| status.enforced;
    /// Why it is not ready. The cause of a fault needs org.bpfapp.read, and is in no signal on the system bus.
    message "Message": String = |status| status.message.clone();
    /// The drop-in and its overrides.
    files "Files": Vec<String> = |status| status.files.clone();
    /// Drop-ins of the same name in weaker directories.
    hidden "Hidden": Vec<String> = |status| status.hidden.clone();
    /// sha256:HEX of the object that runs, or empty.
    digest "Digest": String = |status| status.digest.clone();
    /// The same for the object that the files name.
    desired_digest "DesiredDigest": String = |status| status.desired_digest.clone();
    /// The image that runs, with its digest, or empty.
    image "Image": String = |status| status.image.clone();
    /// The Unix time at which a change is reverted unless confirmed, or 0.
    confirm_by "ConfirmBy": u64 = |status| status.confirm_by.unwrap_or(0);
    /// Name, type and id of each program.
    programs "Programs": Vec<(String, String, u32)> = programs;
    /// Program, target, state and message of each link.
    links "Links": Vec<(String, String, String, String)> = links;
    /// Name, type, id and pin of each map. The id changes when a map is recreated.
    maps "Maps": Vec<(String, String, u32, String)> = maps;
}

impl Application {
    async fn status(&self, path: &ObjectPath<'_>) -> fdo::Result<Status> {
        let unknown = || fdo::Error::UnknownObject(format!("no application at {path}"));
        let name = application_name(path).ok_or_else(unknown)?;
        statuses(&self.0, vec![name])
            .await
            .ok()
            .and_then(|mut found| found.pop())
            .ok_or_else(unknown)
    }
}

pub struct ObjectManager(pub Arc<Context>);

#[interface(name = "org.freedesktop.DBus.ObjectManager")]
impl ObjectManager {
    async fn get_managed_objects(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
    ) -> fdo::Result<HashMap<OwnedObjectPath, Interfaces>> {
        let all = statuses(&self.0, Vec::new())
            .await
            .map_err(|error| fdo::Error::Failed(error.message()))?;
        let mut objects = HashMap::new();
        for status in all {
            let status =
                as_seen_by(Some(Caller { on_bus: connection.is_bus(), header: &header }), status)
                    .await;
            objects.insert(path_of(&status.name)?, interfaces(&status));
        }
        Ok(objects)
    }

    #[zbus(signal)]
    async fn interfaces_added(
        emitter: &SignalEmitter<'_>,
        object: OwnedObjectPath,
        interfaces: Interfaces,
    ) -> zbus::Result<()>;

    #[zbus(signal)]
    async fn interfaces_removed(
        emitter: &SignalEmitter<'_>,
        object: OwnedObjectPath,
        interfaces: &[&str],
    ) -> zbus::Result<()>;
}

fn interfaces(status: &Status) -> Interfaces {
    HashMap::from([(INTERFACE, properties(status))])
}

fn path_of(name: &str) -> zbus::Result<OwnedObjectPath> {
    application_path(name).try_into()
}

/// Makes an application's object show in `busctl tree`. It answers without that too.
pub async fn list_object(
    connection: &Connection,
    name: &str,
    context: &Arc<Context>,
) -> zbus::Result<()> {
    if connection.is_bus() {
        connection.object_server().at(path_of(name)?, Application(context.clone())).await?;
    }
    Ok(())
}

pub async fn announce(
    connection: &Connection,
    change: Change,
    context: &Arc<Context>,
) -> zbus::Result<()> {
    let manager = SignalEmitter::new(connection, MANAGER_PATH)?;
    let shown = async |status: &Status| match connection.is_bus() {
        true => as_seen_by(None, status.clone()).await,
        false => status.clone(),
    };
    let name = match &change {
        Change::Added(status) => {
            list_object(connection, &status.name, context).await?;
            ObjectManager::interfaces_added(
                &manager,
                path_of(&status.name)?,
                interfaces(&shown(status).await),
            )
            .await?;
            &status.name
        }
        Change::Changed(status) => {
            let object = SignalEmitter::new(connection, path_of(&status.name)?)?;
            let body = (INTERFACE, properties(&shown(status).await), Vec::<&str>::new());
            object.emit("org.freedesktop.DBus.Properties", "PropertiesChanged", &body).await?;
            &status.name
        }
        Change::Removed(name) => {
            // It is listed only on a bus.
            let _ = connection.object_server().remove::<Application, _>(path_of(name)?).await;
            ObjectManager::interfaces_removed(&manager, path_of(name)?, &[INTERFACE]).await?;
            &**name
        }
    };
    Manager::changed(&manager, name).await
}
