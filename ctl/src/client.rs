//! Reaching the daemon, and what to say when that fails.

use std::{
    io::ErrorKind,
    path::PathBuf,
    time::{Duration, Instant},
};

use bpfapp_api::{
    Paths,
    bus::{self, ManagerProxy},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("bpfappd is not running: nothing listens at {}\n  start it with: {start}", socket.display())]
    NotRunning { socket: PathBuf, start: String },
    #[error("permission denied at {}\n  run this as root", .0.display())]
    Denied(PathBuf),
    #[error("cannot connect to {}: {cause}", socket.display())]
    Unreachable { socket: PathBuf, cause: String },
    #[error(
        "lost the connection to bpfappd: {0}\n  see its log; once it is back, `bpfappctl status` shows what runs"
    )]
    Lost(String),
    /// The daemon's own words.
    #[error("{0}")]
    Refused(String),
}

impl From<bus::Error> for Error {
    fn from(error: bus::Error) -> Self {
        match error {
            bus::Error::ZBus(cause) if io_kind(&cause).is_some() => Self::Lost(cause.to_string()),
            bus::Error::ZBus(zbus::Error::MethodError(name, ..))
                if name.ends_with(".ServiceUnknown") =>
            {
                Self::Refused(
                    "bpfappd is not on the system bus\n  start it with: systemctl start bpfappd"
                        .into(),
                )
            }
            other => Self::Refused(other.message()),
        }
    }
}

/// Root uses the private socket, which needs no bus. Others go by the system bus, and so by polkit.
pub async fn connect(paths: &Paths) -> Result<ManagerProxy<'static>, Error> {
    match connect_privately(paths).await {
        Err(denied @ Error::Denied(_)) if paths.is_system() => {
            let manager = bus::connect_by_system_bus().await.map_err(|_| denied)?;
            crate::password_agent::start();
            Ok(manager)
        }
        connected => connected,
    }
}

/// Makes a call that can be repeated, and gives a daemon that is restarting time to come back.
pub async fn call_patiently<T>(
    paths: &Paths,
    patience: Duration,
    call: impl AsyncFn(&ManagerProxy<'static>) -> Result<T, bus::Error>,
) -> Result<T, Error> {
    let mut first_failure = None;
    loop {
        let answer = async { Ok(call(&connect(paths).await?).await?) };
        match answer.await {
            Err(Error::NotRunning { .. } | Error::Unreachable { .. } | Error::Lost(_))
                if first_failure.get_or_insert_with(Instant::now).elapsed() < patience =>
            {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            answer => return answer,
        }
    }
}

async fn connect_privately(paths: &Paths) -> Result<ManagerProxy<'static>, Error> {
    let socket = paths.socket();
    bus::connect(&socket).await.map_err(|cause| match io_kind(&cause) {
        Some(ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
            let start = if paths.is_system() {
                "systemctl start bpfappd".into()
            } else {
                format!("bpfappd --root {}", paths.root().display())
            };
            Error::NotRunning { socket, start }
        }
        Some(ErrorKind::PermissionDenied) => Error::Denied(socket),
        _ => Error::Unreachable { socket, cause: cause.to_string() },
    })
}

fn io_kind(error: &zbus::Error) -> Option<ErrorKind> {
    match error {
        zbus::Error::InputOutput(error) => Some(error.kind()),
        _ => None,
    }
}
