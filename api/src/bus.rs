//! The D-Bus interface, as a client sees it.

use std::{fmt::Write, os::unix::net::UnixStream, path::Path};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use zbus::{Connection, OwnedObjectPath, Type, proxy::CacheProperties};

use crate::status::Status;

pub const SERVICE: &str = "org.bpfapp.Manager1";
pub const MANAGER_PATH: &str = "/org/bpfapp/Manager1";
/// The parent of the `org.bpfapp.Application1` objects.
pub const APPLICATIONS_PATH: &str = "/org/bpfapp/Manager1/application";

/// An application's object path, escaped as systemd escapes a unit's.
pub fn application_path(name: &str) -> String {
    let mut path = format!("{APPLICATIONS_PATH}/");
    for (at, byte) in name.bytes().enumerate() {
        if byte.is_ascii_alphabetic() || (at > 0 && byte.is_ascii_digit()) {
            path.push(byte.into());
        } else {
            let _ = write!(path, "_{byte:02x}");
        }
    }
    path
}

/// The name of the application whose object is at `path`.
pub fn application_name(path: &str) -> Option<String> {
    let mut parts = path.strip_prefix(APPLICATIONS_PATH)?.strip_prefix('/')?.split('_');
    let mut name = parts.next()?.to_owned();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        name.push(u8::from_str_radix(code, 16).ok()?.into());
        name.push_str(rest);
    }
    Some(name)
}

#[derive(Debug, zbus::DBusError)]
#[zbus(prefix = "org.bpfapp.Error")]
pub enum Error {
    #[zbus(error)]
    ZBus(zbus::Error),
    NoSuchApplication(String),
    NoSuchMap(String),
    /// A name or a size is not valid.
    InvalidArgument(String),
    /// The change was not made, and nothing of it is left.
    Refused(String),
    /// The call could not be finished.
    Failed(String),
}

impl Error {
    /// The cause, without the error's name.
    pub fn message(&self) -> String {
        match self {
            Self::ZBus(error) => error.to_string(),
            Self::NoSuchApplication(message)
            | Self::NoSuchMap(message)
            | Self::InvalidArgument(message)
            | Self::Refused(message)
            | Self::Failed(message) => message.clone(),
        }
    }
}

/// A value that travels as JSON text, so that it can gain fields and keep its signature.
#[derive(Debug)]
pub struct Json<T>(pub T);

impl<T> Type for Json<T> {
    const SIGNATURE: &'static zbus::Signature = String::SIGNATURE;
}

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&str>::deserialize(deserializer)?;
        serde_json::from_str(text).map(Self).map_err(serde::de::Error::custom)
    }
}

/// The options of `Apply`, an `a{sv}`.
#[derive(Debug, Default, zbus::SerializeDict, zbus::DeserializeDict, Type)]
#[zbus(signature = "a{sv}", deny_unknown_fields)]
pub struct ApplyOptions {
    /// The absolute path that the text came from. Errors name it, and relative paths start there.
    pub source: Option<String>,
    /// Keep the application only until the next boot.
    pub runtime: Option<bool>,
    /// Allow a change that leaves a hook empty for a moment.
    pub force: Option<bool>,
}

#[zbus::proxy(
    interface = "org.bpfapp.Manager1",
    default_service = "org.bpfapp.Manager1",
    default_path = "/org/bpfapp/Manager1"
)]
pub trait Manager {
    /// Each application's name, state, whether it is enforced, and its object.
    fn list(&self) -> Result<Vec<(String, String, bool, OwnedObjectPath)>, Error>;

    /// The named applications, or all of them, as the kernel has them now.
    fn describe(&self, names: &[&str]) -> Result<Json<Vec<Status>>, Error>;

    /// Returns all applications once everything on disk has been applied or has failed. Fails,
    /// after doing the rest, if the settings or a file that belongs to no application are bad.
    fn reload(&self, force: bool) -> Result<Json<Vec<Status>>, Error>;

    /// Runs `text` as the drop-in of `name`, and keeps it and a copy of its object.
    fn apply(&self, name: &str, text: &str, options: ApplyOptions) -> Result<Json<Status>, Error>;

    /// Undoes `Apply`. Returns the application that a weaker directory still declares, if any.
    fn remove(&self, name: &str) -> Result<Json<Option<Status>>, Error>;

    fn enable(&self, name: &str) -> Result<Json<Status>, Error>;

    fn disable(&self, name: &str) -> Result<Json<Status>, Error>;

    /// Writes a map's entries to `output` and returns when all are written, so the caller must read
    /// meanwhile if it is a pipe. The form is one JSON array, or else `KEY: VALUE` lines.
    fn dump_map(
        &self,
        name: &str,
        map: &str,
        json: bool,
        output: zbus::Fd<'_>,
    ) -> Result<(), Error>;

    /// An application has appeared, changed or gone.
    #[zbus(signal)]
    fn changed(&self, name: &str);
}

/// Connects to the daemon's private socket. Needs a Tokio runtime with I/O enabled.
pub async fn connect(socket: &Path) -> zbus::Result<ManagerProxy<'static>> {
    let stream = UnixStream::connect(socket)?;
    let connection: Connection =
        zbus::connection::Builder::unix_stream(stream).p2p().build().await?;
    ManagerProxy::builder(&connection).cache_properties(CacheProperties::No).build().await
}
