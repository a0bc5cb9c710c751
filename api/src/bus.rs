//! The D-Bus interface, as a client sees it.

use std::{fmt::Write, os::unix::net::UnixStream, path::Path};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use zbus::{Connection, OwnedObjectPath, Type, proxy::CacheProperties};

use crate::{
    findings::{Cost, Diagnosis, Plan},
    status::Status,
};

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
    NoSuchEntry(String),
    NotAuthorized(String),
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
            | Self::NoSuchEntry(message)
            | Self::NotAuthorized(message)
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
    /// Stands in for the file that `bytecode` names.
    pub object: Option<zbus::OwnedFd>,
    /// Revert the change unless it is confirmed within this many microseconds.
    pub confirm_usec: Option<u64>,
}

impl ApplyOptions {
    pub fn validate(&self) -> Result<(), String> {
        const WEEK_USEC: u64 = 7 * 24 * 3600 * 1_000_000;
        match self {
            Self { confirm_usec: Some(0 | WEEK_USEC..), .. } => {
                Err("the time to confirm must be more than 0 and less than a week".into())
            }
            Self { source: Some(source), .. } if source.len() >= libc::PATH_MAX as usize => {
                Err("the source is too long for a path".into())
            }
            _ => Ok(()),
        }
    }
}

/// A pull that is under way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Type)]
pub struct PullProgress {
    pub application: String,
    pub image: String,
    pub received: u64,
    /// 0 until it is known.
    pub size: u64,
    /// How long ago it started or last received something.
    pub silent_usec: u64,
}

/// The options of `Events`, an `a{sv}`.
#[derive(Debug, Default, zbus::SerializeDict, zbus::DeserializeDict, Type)]
#[zbus(signature = "a{sv}", deny_unknown_fields)]
pub struct EventsOptions {
    /// The name of the records' type.
    pub record: Option<String>,
    /// Read even if another process does.
    pub force: Option<bool>,
}

/// `docs/org.bpfapp.Manager1.xml` says what each member does.
#[zbus::proxy(
    interface = "org.bpfapp.Manager1",
    default_service = "org.bpfapp.Manager1",
    default_path = "/org/bpfapp/Manager1"
)]
pub trait Manager {
    fn list(&self) -> Result<Vec<(String, String, bool, OwnedObjectPath)>, Error>;

    fn get(&self, name: &str) -> Result<OwnedObjectPath, Error>;

    fn describe(&self, names: &[&str]) -> Result<Json<Vec<Status>>, Error>;

    #[zbus(allow_interactive_auth)]
    fn reload(&self, force: bool) -> Result<Json<Vec<Status>>, Error>;

    #[zbus(allow_interactive_auth)]
    fn refresh(&self, name: &str, revert: bool) -> Result<Json<Option<Status>>, Error>;

    #[zbus(allow_interactive_auth)]
    fn apply(&self, name: &str, text: &str, options: ApplyOptions) -> Result<Json<Status>, Error>;

    #[zbus(allow_interactive_auth)]
    fn confirm(&self, name: &str) -> Result<Json<Status>, Error>;

    #[zbus(allow_interactive_auth)]
    fn rollback(&self, name: &str) -> Result<Json<Option<Status>>, Error>;

    #[zbus(allow_interactive_auth)]
    fn remove(&self, name: &str) -> Result<Json<Option<Status>>, Error>;

    #[zbus(allow_interactive_auth)]
    fn enable(&self, name: &str) -> Result<Json<Status>, Error>;

    #[zbus(allow_interactive_auth)]
    fn disable(&self, name: &str) -> Result<Json<Status>, Error>;

    #[zbus(allow_interactive_auth)]
    fn unload_all(&self) -> Result<(), Error>;

    #[zbus(allow_interactive_auth)]
    fn settle(&self, names: &[&str]) -> Result<Json<Vec<Status>>, Error>;

    #[zbus(allow_interactive_auth)]
    fn settle_interface(&self, ifindex: u32) -> Result<(), Error>;

    #[zbus(allow_interactive_auth)]
    fn cat(&self, name: &str) -> Result<String, Error>;

    #[zbus(allow_interactive_auth)]
    fn dump_map(
        &self,
        name: &str,
        map: &str,
        json: bool,
        output: zbus::Fd<'_>,
    ) -> Result<(), Error>;

    #[zbus(allow_interactive_auth)]
    fn get_map_entry(&self, name: &str, map: &str, key: &str) -> Result<String, Error>;

    #[zbus(allow_interactive_auth)]
    fn set_map_entry(&self, name: &str, map: &str, key: &str, value: &str) -> Result<(), Error>;

    #[zbus(allow_interactive_auth)]
    fn delete_map_entry(&self, name: &str, map: &str, key: &str) -> Result<(), Error>;

    #[zbus(allow_interactive_auth)]
    fn events(&self, name: &str, map: &str, options: EventsOptions)
    -> Result<zbus::OwnedFd, Error>;

    #[zbus(allow_interactive_auth)]
    fn plan(&self, name: &str, text: &str, options: ApplyOptions) -> Result<Json<Plan>, Error>;

    #[zbus(allow_interactive_auth)]
    fn enable_statistics(&self) -> Result<zbus::OwnedFd, Error>;

    #[zbus(allow_interactive_auth)]
    fn costs(&self) -> Result<Json<Vec<Cost>>, Error>;

    #[zbus(allow_interactive_auth)]
    fn diagnose(&self) -> Result<Json<Diagnosis>, Error>;

    fn pulls(&self) -> Result<Vec<PullProgress>, Error>;

    #[zbus(signal)]
    fn changed(&self, name: &str);
}

/// Connects to the daemon's private socket. Needs a Tokio runtime with I/O enabled.
pub async fn connect(socket: &Path) -> zbus::Result<ManagerProxy<'static>> {
    let stream = UnixStream::connect(socket)?;
    proxy(&zbus::connection::Builder::unix_stream(stream).p2p().build().await?).await
}

pub async fn connect_by_system_bus() -> zbus::Result<ManagerProxy<'static>> {
    proxy(&Connection::system().await?).await
}

async fn proxy(connection: &Connection) -> zbus::Result<ManagerProxy<'static>> {
    ManagerProxy::builder(connection).cache_properties(CacheProperties::No).build().await
}
