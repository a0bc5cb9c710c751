//! An object from the store's images, beside the same from a file.

use std::{
    fs,
    net::TcpStream,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{
    daemon::{Daemon, DropIn, Running},
    kernel::Hook,
    process,
    sampling::{Sampler, milliseconds, wait_until},
    sandbox::{self, Interfaces},
    table::Table,
};

const REGISTRY: &str = "127.0.0.1:5000";

pub fn run(daemon: &Daemon, sampler: Sampler) -> Result<Table> {
    let mut table = Table::new(
        "Images",
        "One TCX program, from apply to attached. The baseline is the same object from a file, which \
         the daemon has seen before too. For a pull it is `skopeo copy` into a directory, which loads \
         nothing. The registry is on loopback.",
    );
    let _registry = start_registry()?;
    let object = sandbox::read_object("counter_tc")?;
    let file = sandbox::unseen_object(&object)?;
    let push = |file: &std::path::Path, name: &str| {
        let pushed =
            daemon.ctl(&["image", "push", &file.to_string_lossy(), &format!("{REGISTRY}/{name}")]);
        pushed.map(|name| name.trim().to_owned())
    };
    let (plain, signed) = (push(&file, "plain")?, push(&file, "signed")?);
    daemon.set_settings(&sign(&signed)?)?;
    let time = |image: Option<&str>, way: &dyn Fn(&DropIn) -> Result<f64>| {
        let _interfaces = Interfaces::at_least(1)?;
        let drop_in = DropIn::on_hook(0, &file, Hook::Tcx, "eth0").pulled(image);
        let time = way(&drop_in)?;
        Hook::Tcx.expect_programs(1)?;
        daemon.remove(&drop_in).map(|()| time)
    };
    // These keep the images in the store.
    for (name, image) in [("plain", &plain), ("signed", &signed)] {
        daemon.apply(&DropIn::new(name, &file, "").pulled(Some(image)))?;
    }
    let by_bus = |drop_in: &DropIn| daemon.time_bus_apply(drop_in);
    let by_ctl = |drop_in: &DropIn| daemon.time_ctl_apply(drop_in);
    for (label, way) in
        [("over D-Bus", &by_bus as &dyn Fn(&DropIn) -> _), ("by `bpfappctl`", &by_ctl)]
    {
        let [baseline, cached, verified] =
            sampler.medians([&|| time(None, way), &|| time(Some(&plain), way), &|| {
                time(Some(&signed), way)
            }])?;
        table.compare(&format!("cached, {label}"), "ms", cached, baseline, Some(1.2));
        table.compare(&format!("cached and signed, {label}"), "ms", verified, baseline, Some(1.2));
    }

    let unseen = || push(&sandbox::unseen_object(&object)?, "unseen");
    let [baseline, pulled] =
        sampler.medians([&|| time_skopeo(&unseen()?), &|| time(Some(&unseen()?), &by_ctl)])?;
    table.compare("pulled, by `bpfappctl`", "ms", pulled, baseline, None);

    daemon.wait_for_worker_exit()?;
    thread::sleep(Duration::from_secs(2));
    let memory = |name| process::megabytes(daemon.pid(), name);
    table.state("idle afterwards: resident", "MB", memory("VmRSS")?, Some(12.0));
    table.state("idle afterwards: anonymous", "MB", memory("RssAnon")?, Some(4.0));
    Ok(table)
}

fn tool(name: &str) -> Result<Command> {
    Ok(Command::new(sandbox::built(&format!("../tools/{name}"))?))
}

fn start_registry() -> Result<Running> {
    process::run(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    let storage = "storage: { filesystem: { rootdirectory: /run/registry } }";
    let config =
        sandbox::file(format!("{{ version: 0.1, {storage}, http: {{ addr: '{REGISTRY}' }} }}"))?;
    let registry = tool("docker-registry")?
        .arg("serve")
        .arg(config)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let registry = Running(registry.context("cannot start docker-registry")?);
    wait_until("the registry listens", || Ok(TcpStream::connect(REGISTRY).is_ok()))
        .map(|()| registry)
}

/// Returns the settings that demand the signature.
fn sign(image: &str) -> Result<String> {
    let directory = sandbox::directory()?;
    for arguments in [
        "generate-key-pair",
        "signing-config create --out services",
        "trusted-root create --out root",
        &format!("sign -y --key cosign.key --signing-config services --trusted-root root {image}"),
    ] {
        process::run(
            tool("cosign")?
                .args(arguments.split(' '))
                .env("COSIGN_PASSWORD", "")
                .current_dir(&directory),
        )?;
    }
    let key = sandbox::file(fs::read(directory.path().join("cosign.pub"))?)?;
    Ok(format!("signatures.'{REGISTRY}/signed'.keys = [{key:?}]"))
}

fn time_skopeo(image: &str) -> Result<f64> {
    // skopeo takes a tag or a digest, not both.
    let (source, directory) =
        (format!("docker://{}", image.replace(":latest", "")), sandbox::directory()?);
    let mut skopeo = Command::new("skopeo");
    skopeo.args(["copy", "--insecure-policy", "--src-tls-verify=false", &source]);
    skopeo.arg(format!("dir:{}", directory.path().display()));
    milliseconds(|| process::run(&mut skopeo).map(drop))
}
