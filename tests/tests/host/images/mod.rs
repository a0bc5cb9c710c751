//! Bytecode from a real registry.

mod access;
mod formats;
mod kernels;
mod outages;
mod policies;
mod signatures;

use bpfapp_tests::{registry::*, *};

/// The guard on eth0, whose object is given by the keys of `bytecode`.
fn guard(keys: &str) -> App {
    App::guard(Hook::Xdp, "eth0").source(keys)
}

fn from(image: &str) -> App {
    guard(&format!("image = '{image}'"))
}

/// Version 1 stamps 1, and version 2 stamps 2.
fn object(version: u8) -> std::path::PathBuf {
    paths::fixture(if version == 1 { "guard" } else { "guard_v2" })
}

fn apply(rig: &Rig, app: &App) -> Outcome {
    rig.write_scratch("app.toml", app);
    rig.ctl("apply app.toml")
}

/// The registry does not come back.
fn reboot(rig: &Rig) -> Wire {
    rig.power_off();
    let wire = Wire::new("eth0");
    rig.start_daemon();
    wire
}

/// Passes requests on to the registry, unless `intercept` has an answer.
fn in_front_of(
    registry: &Registry,
    intercept: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> Server {
    let address = registry.address;
    Server::start("127.0.0.1:5001", move |it| intercept(it).unwrap_or_else(|| it.send(address)))
}
