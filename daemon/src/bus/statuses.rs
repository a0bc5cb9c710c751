//! Statuses, as a caller may see them.

use std::sync::Arc;

use bpfapp_api::{bus::Error, status::Status};
use tokio::sync::Semaphore;

use super::access::Caller;
use crate::{app::no_such_application, commands::off_thread, context::Context};

const MAX_NAMES: usize = 4096;

/// Each reading takes a thread, of which a flood of calls must not start hundreds.
static READINGS: Semaphore = Semaphore::const_new(16);

/// A fault's message may quote the drop-in. There is no caller for a signal, which all can see.
pub async fn as_seen_by(caller: Option<Caller<'_>>, status: Status) -> Status {
    match caller {
        _ if !status.state.is_faulty() => status,
        Some(caller) if caller.may_read(&status.name).await => status,
        _ => status.without_causes(),
    }
}

/// The named applications, or all of them, as the kernel has them now.
pub async fn statuses(context: &Arc<Context>, names: Vec<String>) -> Result<Vec<Status>, Error> {
    if names.len() > MAX_NAMES {
        return Err(Error::InvalidArgument(format!(
            "a call may name at most {MAX_NAMES} applications"
        )));
    }
    names
        .iter()
        .try_for_each(|name| name.parse::<bpfapp_api::Name>().map(drop))
        .map_err(Error::InvalidArgument)?;
    let _turn = READINGS.acquire().await;
    off_thread(context, move |context| {
        context.catch_up();
        let named =
            |name: &String| context.board.get(name).ok_or_else(|| no_such_application(name));
        let entries = match names.is_empty() {
            true => context.board.all(),
            false => names.iter().map(named).collect::<Result<_, _>>()?,
        };
        Ok(context.observe_all(&entries))
    })
    .await
}
