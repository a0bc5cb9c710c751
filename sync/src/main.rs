//! Runs the bpfman.io applications of a Kubernetes cluster on bpfappd.
//!
//! All that must last is in the cluster or in the drop-ins, so stopping is just exiting.

mod cluster;
mod controller;
mod csi;
mod manifests;
mod names;
mod node;
mod placement;
mod probes;
mod queue;
mod resources;
mod sources;
mod template;

use std::{
    io::{self, Write},
    net::IpAddr,
    path::PathBuf,
    process::exit,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use bpfapp_api::Paths;
use clap::{Args, Parser, Subcommand};
use cluster::Cluster;
use futures_util::future::OptionFuture;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

/// Runs the bpfman.io applications of a Kubernetes cluster on bpfappd
///
/// It reads KUBECONFIG, or else the credentials of its pod.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Put every path under DIR, as bpfappd --root does
    #[arg(long, global = true, value_name = "DIR", env = "BPFAPP_ROOT")]
    root: Option<PathBuf>,
    #[command(subcommand)]
    role: Role,
}

#[derive(Subcommand)]
enum Role {
    /// Turn the applications that select this node into drop-ins, and report on them
    Node {
        /// The name of this machine's Node
        #[arg(long, value_name = "NAME", env = "NODE_NAME")]
        node_name: String,
        /// Be the CSI driver of the kubelet whose directory this is
        #[arg(long, value_name = "DIR")]
        kubelet_dir: Option<PathBuf>,
        #[command(flatten)]
        listen: Listen,
    },
    /// Install the CRDs, and fold the nodes' reports into each application's status
    Controller {
        #[command(flatten)]
        listen: Listen,
    },
    /// Print a complete install, for kubectl apply
    Manifests(manifests::Options),
}

#[derive(Args)]
struct Listen {
    /// Serve /healthz, /readyz and /metrics on this port
    #[arg(long, value_name = "PORT")]
    listen_port: Option<u16>,
    /// The address to serve them at
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    listen_address: IpAddr,
}

fn main() {
    let Arguments { root, role } = Arguments::parse();
    let outcome = match role {
        Role::Manifests(options) => print_manifests(&options),
        Role::Controller { listen } => serve(&listen, async |cluster| {
            controller::run(&cluster, stop_signal()?).await;
            Ok(())
        }),
        Role::Node { node_name, kubelet_dir, listen } => serve(&listen, async |cluster| {
            ensure!(
                names::Key::new(None, &node_name).is_valid(),
                "{node_name:?} cannot name a Node"
            );
            let paths = Paths::new(root.as_deref())?;
            let agent = Arc::new(node::Agent::new(node_name.clone(), paths.clone(), cluster)?);
            let driver =
                kubelet_dir.map(|it| csi::Driver::new(node_name, it, paths, agent.clone()));
            tokio::select! {
                outcome = agent.run() => outcome,
                Some(Err(error)) = OptionFuture::from(driver.map(csi::Driver::serve)) => Err(error),
                () = stop_signal()? => Ok(()),
            }
        }),
    };
    if let Err(error) = outcome {
        eprintln!("bpfapp-sync: {error:#}");
        exit(1);
    }
}

fn print_manifests(options: &manifests::Options) -> Result<()> {
    match io::stdout().write_all(manifests::to_yaml(options)?.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn serve(listen: &Listen, role: impl AsyncFnOnce(Cluster) -> Result<()>) -> Result<()> {
    // Its errors come back to us, and it would log a Secret that it cannot parse.
    let levels =
        Targets::new().with_default(LevelFilter::INFO).with_target("kube", LevelFilter::OFF);
    let terminal = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry().with(levels).with(terminal).init();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    provider.install_default().expect("nothing has used TLS yet");
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().max_blocking_threads(4).build()?.block_on(async {
        if let Listen { listen_port: Some(port), listen_address: address } = *listen {
            let listener = TcpListener::bind((address, port)).await;
            tokio::spawn(probes::serve(
                listener.with_context(|| format!("cannot listen on {address}, port {port}"))?,
            ));
        }
        role(Cluster::connect().await?).await
    })
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
