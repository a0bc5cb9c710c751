//! The D-Bus interface, served peer to peer on the private socket and on the system bus.

mod access;
mod application;
mod manager;
mod map_access;
mod pulling;
mod statuses;
mod system;

use std::{fs, os::unix::fs::PermissionsExt, path::Path, sync::Arc, time::Duration};

use anyhow::Context as _;
use application::{Application, ObjectManager};
use bpfapp_api::bus::{APPLICATIONS_PATH, MANAGER_PATH};
use futures_util::StreamExt;
use manager::Manager;
pub use pulling::LatestCalls;
use tokio::{
    net::{UnixListener, UnixStream},
    sync::mpsc::Receiver,
};
use tracing::warn;
use zbus::{Connection, Guid, MessageStream, connection::Builder};

use crate::{board::Change, context::Context, disk};

/// With more tasks than this, beside those that each connection has anyway, each has its calls served
/// one at a time.
const MOST_TASKS: usize = 128;
const TASKS_OF_A_CONNECTION: usize = 5;

/// The socket appears only once it accepts, and only for root.
pub fn listen(path: &Path) -> anyhow::Result<UnixListener> {
    let bind = || {
        let draft = path.with_file_name(".socket");
        disk::remove_tree(&draft)?;
        let listener = UnixListener::bind(&draft)?;
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o600))?;
        fs::rename(draft, path).map(|()| listener)
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}

pub async fn serve(listener: UnixListener, context: &Arc<Context>) {
    if context.paths.is_system() {
        let context = context.clone();
        tokio::spawn(async move { system::serve(&context).await });
    }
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
    let changes = context.board.listen();
    let builder = Builder::unix_stream(stream.into_std()?).server(guid).p2p();
    signal_changes(with_objects(builder, &context, false).build().await?, changes, &context).await
}

fn with_objects<'a>(builder: Builder<'a>, context: &Arc<Context>, on_bus: bool) -> Builder<'a> {
    builder
        .serve_at(MANAGER_PATH, Manager { context: context.clone(), on_bus })
        .serve_at(MANAGER_PATH, ObjectManager(context.clone()))
        // One interface answers for every application, so a connection costs the same with many.
        .serve_at_fallback(APPLICATIONS_PATH, Application(context.clone()))
}

/// Runs until the connection ends.
async fn signal_changes(
    connection: Connection,
    mut changes: Receiver<Change>,
    context: &Arc<Context>,
) -> zbus::Result<()> {
    let forward = async {
        for entry in context.board.all() {
            application::list_object(&connection, &entry.name, context).await?;
        }
        // A client that falls too far behind is cut off: it could not tell what it had missed.
        while let Some(change) = changes.recv().await {
            application::announce(&connection, change, context).await?;
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = forward => outcome,
        () = hold_back_floods(&connection, context) => Ok(()),
        () = connection.closed() => Ok(()),
    };
    connection.close().await.and(outcome)
}

/// zbus gives each call a task, however many wait already. One at a time, a client that floods, or that
/// takes no answers, fills only its own socket.
async fn hold_back_floods(connection: &Connection, context: &Context) {
    let (mut messages, tasks) =
        (MessageStream::from(connection), tokio::runtime::Handle::current().metrics());
    while messages.next().await.is_some() {
        let most = MOST_TASKS + TASKS_OF_A_CONNECTION * context.board.listeners();
        connection.object_server().serve_calls_sequentially(tasks.num_alive_tasks() > most);
    }
}
