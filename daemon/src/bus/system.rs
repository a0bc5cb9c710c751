//! The system bus, which starts after us and may restart under us.

use std::{path::Path, sync::Arc};

use bpfapp_api::bus::{MANAGER_PATH, SERVICE};
use tracing::{info, warn};
use zbus::{Connection, connection::Builder, object_server::SignalEmitter};

use super::manager::Manager;
use crate::{
    context::Context,
    watch::{Owner, Routes},
};

const SOCKET: &str = "/run/dbus/system_bus_socket";

/// Holds our name whenever there is a bus. After a failure it waits for the socket to change, or
/// for the audit.
pub async fn serve(context: &Arc<Context>) -> ! {
    let mut last_failure = None;
    loop {
        let mut routes = Routes::default();
        routes.add_file(Path::new(SOCKET));
        context.watcher.follow(&Owner::SystemBus, routes);
        let changes = context.board.listen();
        match join(context).await {
            Ok(connection) => {
                last_failure = None;
                info!("on the system bus as {SERVICE}");
                let _ = announce_all(&connection, context).await;
                let _ = super::signal_changes(connection, changes, context).await;
                // The bus may be back already. The pause is in case it keeps throwing us out.
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
            Err(error) => {
                let failure = Some(error.to_string());
                if Path::new(SOCKET).exists() && failure != last_failure {
                    warn!("cannot join the system bus yet: {error}");
                }
                last_failure = failure;
                // A socket appears a moment before it accepts.
                context.bus_may_be_back.notified().await;
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        }
    }
}

async fn join(context: &Arc<Context>) -> zbus::Result<Connection> {
    let for_questions = Connection::system().await?;
    *super::access::FOR_QUESTIONS.lock() = Some(for_questions);
    super::with_objects(Builder::system(), context, true).name(SERVICE).build().await
}

/// Clients that outlast a restart have missed what changed while we were off the bus.
async fn announce_all(connection: &Connection, context: &Context) -> zbus::Result<()> {
    let manager = SignalEmitter::new(connection, MANAGER_PATH)?;
    for entry in context.board.all() {
        Manager::changed(&manager, &entry.name).await?;
    }
    Ok(())
}
