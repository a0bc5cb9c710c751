//! The `org.bpfapp.Application1` objects, their ObjectManager and their signals.

use std::{collections::HashMap, sync::Arc};

use bpfapp_api::{
    bus::{MANAGER_PATH, application_name, application_path},
    status::Status,
};
use zbus::{
    Connection, ObjectPath, OwnedObjectPath, Variant, fdo, interface, object_server::SignalEmitter,
};

use super::manager::{Manager, statuses};
use crate::{board::Change, context::Context};

const INTERFACE: &str = "org.bpfapp.Application1";

type Properties = HashMap<&'static str, Variant<'static>>;
type Interfaces = HashMap<&'static str, Properties>;

/// Name, type and id.
fn programs(status: &Status) -> Vec<(String, String, u32)> {
    status
        .programs
        .iter()
        .map(|program| (program.name.clone(), program.kind.clone(), program.id))
        .collect()
}

/// Program, target, state and message.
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

/// Name, type, id and pin.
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
    ($($getter:ident $name:literal: $kind:ty = $read:expr;)*) => {
        #[interface(name = "org.bpfapp.Application1")]
        impl Application {
            $(
                #[zbus(property, name = $name)]
                async fn $getter(&self, #[zbus(signal_emitter)] object: SignalEmitter<'_>) -> fdo::Result<$kind> {
                    let read: fn(&Status) -> $kind = $read;
                    Ok(read(&self.status(object.path()).await?))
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
    state "State": String = |status| status.state.to_string();
    enforced "Enforced": bool = |status| status.enforced;
    message "Message": String = |status| status.message.clone();
    files "Files": Vec<String> = |status| status.files.clone();
    hidden "Hidden": Vec<String> = |status| status.hidden.clone();
    digest "Digest": String = |status| status.digest.clone();
    desired_digest "DesiredDigest": String = |status| status.desired_digest.clone();
    programs "Programs": Vec<(String, String, u32)> = programs;
    links "Links": Vec<(String, String, String, String)> = links;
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
    async fn get_managed_objects(&self) -> fdo::Result<HashMap<OwnedObjectPath, Interfaces>> {
        let all = statuses(&self.0, Vec::new())
            .await
            .map_err(|error| fdo::Error::Failed(error.message()))?;
        all.iter().map(|status| Ok((path_of(&status.name)?, interfaces(status)))).collect()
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

pub async fn announce(connection: &Connection, change: &Change) -> zbus::Result<()> {
    let manager = SignalEmitter::new(connection, MANAGER_PATH)?;
    let name = match change {
        Change::Added(status) => {
            ObjectManager::interfaces_added(&manager, path_of(&status.name)?, interfaces(status))
                .await?;
            &status.name
        }
        Change::Changed(status) => {
            let object = SignalEmitter::new(connection, path_of(&status.name)?)?;
            let body = (INTERFACE, properties(status), Vec::<&str>::new());
            object.emit("org.freedesktop.DBus.Properties", "PropertiesChanged", &body).await?;
            &status.name
        }
        Change::Removed(name) => {
            ObjectManager::interfaces_removed(&manager, path_of(name)?, &[INTERFACE]).await?;
            &**name
        }
    };
    Manager::changed(&manager, name).await
}
