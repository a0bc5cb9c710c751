//! The driver's calls, by their names in gRPC.

use std::{convert::Infallible, sync::Arc};

use prost::Message;
use tonic::{Status, body::Body, server::Grpc};
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::{DRIVER, Driver, messages::*};

type Call = http::Request<Body>;
type Answer = http::Response<Body>;

pub async fn answer(driver: Arc<Driver>, call: Call) -> Result<Answer, Infallible> {
    Ok(match call.uri().path() {
        "/pluginregistration.Registration/GetInfo" => {
            let (kind, name) = ("CSIPlugin".into(), DRIVER.into());
            tell(call, PluginInfo { kind, name, supported_versions: vec!["1.0.0".into()] }).await
        }
        "/pluginregistration.Registration/NotifyRegistrationStatus" => {
            act(call, driver, Driver::note_registration).await
        }
        "/csi.v1.Identity/GetPluginInfo" => {
            let version = env!("CARGO_PKG_VERSION").into();
            tell(call, Identity { name: DRIVER.into(), version }).await
        }
        "/csi.v1.Identity/GetPluginCapabilities" | "/csi.v1.Identity/Probe" => tell(call, ()).await,
        "/csi.v1.Node/NodeGetInfo" => tell(call, NodeInfo { node_id: driver.node.clone() }).await,
        "/csi.v1.Node/NodeGetCapabilities" => {
            let capabilities = vec![NodeCapability { rpc: Some(Rpc::VOLUME_MOUNT_GROUP) }];
            tell(call, NodeCapabilities { capabilities }).await
        }
        "/csi.v1.Node/NodePublishVolume" => act(call, driver, Driver::publish).await,
        "/csi.v1.Node/NodeUnpublishVolume" => act(call, driver, Driver::unpublish).await,
        other => Status::unimplemented(other).into_http(),
    })
}

/// Answers a call that has no arguments.
async fn tell<T: Message + Clone + 'static>(call: Call, facts: T) -> Answer {
    let service = service_fn(|_: tonic::Request<()>| {
        std::future::ready(Ok(tonic::Response::new(facts.clone())))
    });
    Grpc::new(ProstCodec::default()).unary(service, call).await
}

/// Answers a call that has no result. The work blocks, and is finished even if the caller leaves.
async fn act<T: Message + Default + 'static>(
    call: Call,
    driver: Arc<Driver>,
    work: fn(&Driver, T) -> Result<(), Status>,
) -> Answer {
    let service = service_fn(|request: tonic::Request<T>| {
        let driver = driver.clone();
        async move {
            let turn = driver.turn.clone().lock_owned().await;
            let done = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                work(&driver, request.into_inner())
            });
            done.await.map_err(|error| Status::internal(error.to_string()))?.map(Into::into)
        }
    });
    Grpc::new(ProstCodec::default()).unary(service, call).await
}
