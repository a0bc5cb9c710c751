//! `daemon.toml`.

use std::{net::SocketAddr, path::Path, sync::Arc, time::Duration};

use crate::{
    Fault, Fragment,
    file::{self, Guard},
    registries::Registries,
    tree::{Field, Node, Value},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Apply drop-ins when they are saved, and not only on `reload`.
    pub watch: bool,
    /// How often the kernel is checked for changes that send no event.
    pub audit_interval: Duration,
    /// How long one load may take.
    pub load_timeout: Duration,
    /// How long one pull may take.
    pub pull_timeout: Duration,
    pub registries: Arc<Registries>,
    /// The file is there, with nothing in it.
    pub is_blank: bool,
    /// Where Prometheus metrics are served, if anywhere.
    pub metrics_address: Option<SocketAddr>,
    /// How many series the maps of one application may have.
    pub metrics_max_series: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            watch: true,
            audit_interval: Duration::from_secs(10),
            load_timeout: Duration::from_secs(120),
            pull_timeout: Duration::from_secs(300),
            registries: Arc::default(),
            is_blank: false,
            metrics_address: None,
            metrics_max_series: 10_000,
        }
    }
}

impl Settings {
    pub fn read(path: &Path, guard: Guard) -> Result<Self, Fault> {
        let default = Self::default();
        if !path.exists() && !path.is_symlink() {
            return Ok(default);
        }
        let text = Fragment::read_text(path, guard)?;
        let root = Node::parse(path, &text)?;
        let fields = root.fields(
            "the settings",
            &[
                "watch",
                "audit_interval",
                "load_timeout",
                "pull_timeout",
                "metrics_address",
                "metrics_max_series",
                "registries",
                "signatures",
            ],
        )?;
        Ok(Self {
            watch: fields.read("watch", Field::boolean)?.unwrap_or(default.watch),
            audit_interval: fields
                .read("audit_interval", seconds)?
                .unwrap_or(default.audit_interval),
            load_timeout: fields.read("load_timeout", seconds)?.unwrap_or(default.load_timeout),
            pull_timeout: fields.read("pull_timeout", seconds)?.unwrap_or(default.pull_timeout),
            registries: Registries::read(fields, guard)?.into(),
            is_blank: file::is_blank(&text),
            metrics_address: fields.read("metrics_address", address)?,
            metrics_max_series: fields
                .read("metrics_max_series", |field| field.integer(1, 1_000_000))?
                .unwrap_or(default.metrics_max_series),
        })
    }
}

fn address(field: Field<'_, '_>) -> Result<SocketAddr, Fault> {
    field.text()?.parse().map_err(|_| field.expected("an address and a port, as in 127.0.0.1:9435"))
}

fn seconds(field: Field<'_, '_>) -> Result<Duration, Fault> {
    let seconds = match field.node.value {
        Value::Integer(seconds) => seconds as f64,
        Value::Float(seconds) => seconds,
        _ => f64::NAN,
    };
    if !(0.01..=86400.0).contains(&seconds) {
        return Err(field.expected("a number of seconds from 0.01 to 86400"));
    }
    Ok(Duration::from_secs_f64(seconds))
}
