//! Work on all applications at once, as a call or a signal asks for it.

use std::{collections::BTreeSet, sync::Arc};

use bpfapp_api::{Fault, Name, bus::Error};

use crate::{
    context::Context,
    jobs::{Cause, Control, Task},
};

/// Keeps the main thread free of work that may wait for the disk or the kernel's network lock.
pub async fn off_thread<T: Send + 'static>(
    context: &Arc<Context>,
    work: impl FnOnce(&Context) -> T + Send + 'static,
) -> T {
    let context = context.clone();
    let finished = tokio::task::spawn_blocking(move || work(&context)).await;
    finished.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// Returns once all that is on disk has been applied or has failed.
pub async fn reload(context: &Arc<Context>, force: bool) -> Result<(), Error> {
    let (names, faults) = off_thread(context, |context| {
        let settings = context.read_settings();
        let (names, faults) = context.scan();
        (names, settings.err().into_iter().chain(faults).collect::<Vec<_>>())
    })
    .await;
    let cause = if force { Cause::RELOAD | Cause::FORCE } else { Cause::RELOAD };
    pass_all(context, names, cause).await;
    if faults.is_empty() {
        return Ok(());
    }
    Err(Error::Failed(faults.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n")))
}

/// Queues a pass for each at once. How they went is in their statuses.
pub fn pass_all<I: IntoIterator<Item = Name>>(
    context: &Context,
    names: I,
    cause: Cause,
) -> impl Future<Output = ()> + use<I> {
    let passes: Vec<_> =
        names.into_iter().map(|name| context.jobs.ask(&name, Task::Pass(cause))).collect();
    async {
        for pass in passes {
            let _ = pass.await;
        }
    }
}

pub async fn unload_all(context: &Arc<Context>) -> Result<(), Error> {
    unload(context, off_thread(context, Context::scan).await.0).await
}

/// Fails with the first failure, after trying all.
pub async fn unload(context: &Context, names: BTreeSet<Name>) -> Result<(), Error> {
    let asked: Vec<_> =
        names.iter().map(|name| context.jobs.ask(name, Task::Control(Control::Unload))).collect();
    let mut outcome = Ok(());
    for answer in asked {
        outcome = outcome.and(answer.await.map(drop));
    }
    outcome
}
