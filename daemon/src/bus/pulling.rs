//! The pull that `Apply` and `Plan` may need.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use bpfapp_api::{Name, bus::Error};
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use zbus::Connection;

use crate::{app::Call, commands::off_thread, context::Context, images};

/// Set once a later call has changed the same application.
pub type Overtaken = Arc<SetOnce<()>>;

/// The last call that changes each application, while it is under way.
#[derive(Default)]
pub struct LatestCalls(Mutex<HashMap<Name, Weak<SetOnce<()>>>>);

impl LatestCalls {
    /// Without this, an `Apply` that waits for a slow registry would undo the calls after it.
    pub fn overtake(&self, name: &Name) -> Overtaken {
        let (mut calls, ours) = (self.0.lock(), Overtaken::default());
        calls.retain(|_, call| call.strong_count() > 0);
        if let Some(earlier) = calls.insert(name.clone(), Arc::downgrade(&ours)) {
            let _ = earlier.upgrade().map(|earlier| earlier.set(()));
        }
        ours
    }
}

/// Makes the call, and if that needs an image, pulls it and makes the call again.
pub async fn with_pull<T, F: Future<Output = Result<T, Error>>>(
    context: &Arc<Context>,
    connection: &Connection,
    name: &Name,
    call: &Call,
    overtaken: Overtaken,
    make: impl Fn() -> F,
) -> Result<T, Error> {
    let first = make().await;
    let Some((image, origin)) = call.needed.get().cloned() else { return first };
    // It keeps the image in the store until the call is over, and the pull ends with it.
    let progress = Arc::new(context.pulls.announce(name, &image));
    let shared = progress.clone();
    let pull = move |context: &Context| {
        images::pull(context, &image, &shared, &|| Arc::strong_count(&shared) > 1)
    };
    let pulled = tokio::select! {
        biased;
        _ = overtaken.wait() => Err(format!("a later call has changed {name} during the pull")),
        () = connection.closed() => Err("the caller has left".into()),
        pulled = off_thread(context, pull) => pulled.map_err(|it| it.fault.at(&origin).message),
    };
    let digest = pulled.map_err(Error::Refused)?;
    call.pulled.get_or_init(|| digest);
    make().await
}
