//! The D-Bus interface, served peer to peer on the private socket.

mod application;
mod manager;

use std::{fs, os::unix::fs::PermissionsExt, path::Path, sync::Arc, time::Duration};

use anyhow::Context as _;
use application::{Application, ObjectManager};
use bpfapp_api::bus::{APPLICATIONS_PATH, MANAGER_PATH};
use manager::Manager;
use tokio::net::{UnixListener, UnixStream};
use tracing::warn;
use zbus::{Guid, connection::Builder};

use crate::{context::Context, pins};

/// The socket appears only once it accepts, and only for root.
pub fn listen(path: &Path) -> anyhow::Result<UnixListener> {
    let bind = || {
        let draft = path.with_file_name(".socket");
        pins::remove(&draft)?;
        let listener = UnixListener::bind(&draft)?;
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o600))?;
        fs::rename(draft, path).map(|()| listener)
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}

pub async fn serve(listener: UnixListener, context: &Arc<Context>) {
    let guid = Guid::generate();
    loop {
        match listener.accept().await {
            Ok((stream, _)) if stream.peer_cred().is_ok_and(|peer| peer.uid() == 0) => {
                // A client that goes away is no news.
                tokio::spawn(serve_client(stream, guid.clone(), context.clone()));
            }
            Ok(_) => {}
            Err(error) => {
                warn!("cannot accept a client: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve_client(
    stream: UnixStream,
    guid: Guid<'static>,
    context: Arc<Context>,
) -> zbus::Result<()> {
    let mut changes = context.board.listen();
    let connection = Builder::unix_stream(stream.into_std()?)
        .server(guid)
        .p2p()
        .serve_at(MANAGER_PATH, Manager(context.clone()))
        .serve_at(MANAGER_PATH, ObjectManager(context.clone()))
        // One interface answers for every application, so a connection costs the same with many.
        .serve_at_fallback(APPLICATIONS_PATH, Application(context))
        .build()
        .await?;
    let forward = async {
        // A client that falls too far behind is cut off: it could not tell what it had missed.
        while let Ok(change) = changes.recv().await {
            application::announce(&connection, &change).await?;
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = forward => outcome,
        () = connection.closed() => Ok(()),
    };
    connection.close().await.and(outcome)
}
