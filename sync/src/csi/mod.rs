//! The CSI driver, which shows pods the maps that they ask for and are allowed.

mod grpc;
mod messages;
mod request;
mod socket;
mod volume;

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use bpfapp_api::Paths;
use messages::{Publish, RegistrationStatus, Unpublish};
use request::Request;
use socket::Socket;
use tokio::sync::{Mutex, Notify};
use tonic::{Status, transport::Server};
use tracing::{info, warn};
use volume::Volume;

use crate::node::{Agent, Refusal};

pub const DRIVER: &str = "csi.bpfman.io";
/// In the kubelet's directory.
pub const PODS: &str = "pods";
pub const REGISTRY: &str = "plugins_registry";
/// The kubelet sends a socket's escaped path as the HTTP/2 authority. That parses only if the
/// escapes pass for a user's name, which they do before an `@`.
const SOCKET: &str = "csi.bpfman.io@node.sock";
const REGISTRATION_RETRY: Duration = Duration::from_secs(5);

pub struct Driver {
    node: String,
    kubelet: PathBuf,
    paths: Paths,
    agent: Arc<Agent>,
    /// A kubelet that has given up on a call may make the next while it still runs.
    turn: Arc<Mutex<()>>,
    refused: Notify,
}

impl Driver {
    /// `kubelet` is the kubelet's directory.
    pub fn new(node: String, kubelet: PathBuf, paths: Paths, agent: Arc<Agent>) -> Self {
        Self { node, kubelet, paths, agent, turn: Arc::default(), refused: Notify::new() }
    }

    /// One socket serves both the registration and the volumes.
    pub async fn serve(self) -> Result<Infallible> {
        let (path, driver) = (self.kubelet.join(REGISTRY).join(SOCKET), Arc::new(self));
        loop {
            let socket = Socket::bind(&path)
                .with_context(|| format!("cannot serve the kubelet at {}", path.display()))?;
            let answering = driver.clone();
            let service = tower::service_fn(move |call| grpc::answer(answering.clone(), call));
            // Only a new socket makes every kubelet try again.
            let refusal = async {
                driver.refused.notified().await;
                tokio::time::sleep(REGISTRATION_RETRY).await;
            };
            tokio::select! {
                () = refusal => {}
                ended = Server::builder().serve_with_incoming(service, socket.connections()) => {
                    bail!("the CSI driver has stopped: {ended:?}");
                }
            }
        }
    }

    fn note_registration(&self, status: RegistrationStatus) -> Result<(), Status> {
        if status.is_registered {
            info!("the kubelet has registered {DRIVER}");
        } else {
            warn!("the kubelet has not registered {DRIVER}: {:?}", status.error);
            self.refused.notify_one();
        }
        Ok(())
    }

    fn publish(&self, publish: Publish) -> Result<(), Status> {
        let target = request::target(&publish.target_path, &self.kubelet.join(PODS))?;
        let volume = self.volume(&publish);
        if !volume::is_mounted(target) {
            return volume?.mount(target).map_err(internal);
        }
        // The kubelet keeps asking for the volumes of running pods, and takes an error for their end.
        // One that would now be refused stays as it is.
        if let Ok(Err(error)) = volume.map(|volume| volume.renew(target)) {
            warn!("{}: {error:#}", target.display());
        }
        Ok(())
    }

    fn volume(&self, publish: &Publish) -> Result<Volume, Status> {
        let request = Request::read(publish)?;
        let name = self.agent.mountable(request.application, request.namespace)?;
        let maps = request.find_maps(&self.paths.pins_of(&name).join("maps"))?;
        Ok(Volume { owner: name, maps, group: request.group, read_only: publish.read_only })
    }

    fn unpublish(&self, unpublish: Unpublish) -> Result<(), Status> {
        let target = request::target(&unpublish.target_path, &self.kubelet.join(PODS))?;
        volume::remove(target).map_err(internal)
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unavailable(cause) => Self::unavailable(cause),
            Refusal::NotFound(cause) => Self::not_found(cause),
            Refusal::Forbidden(cause) => Self::permission_denied(cause),
        }
    }
}

fn internal(error: anyhow::Error) -> Status {
    Status::internal(format!("{error:#}"))
}
