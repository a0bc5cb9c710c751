//! The pull that comes before `Apply` and `Plan`, outside the application's turn: that is needed to
//! follow targets and to revert on time.

use std::{path::PathBuf, sync::Arc};

use bpfapp_api::{
    Fragment, Name, Pull,
    bus::{ApplyOptions, Error},
};

use crate::{context::Context, events::off_thread, images};

/// A drop-in that is at fault is left for the call itself to refuse.
pub async fn pull_for(
    context: &Arc<Context>,
    name: &Name,
    text: &str,
    options: &ApplyOptions,
) -> Result<(), Error> {
    // Spares all other drop-ins a second parse.
    if !text.contains("image") {
        return Ok(());
    }
    let file = options.source.as_ref().map(PathBuf::from);
    let file = file.unwrap_or_else(|| name.file_in(&context.paths.control(false)));
    let source = Fragment::parse(&file, text).and_then(|it| it.source(&context.kernel));
    let Ok(Some(source)) = source else { return Ok(()) };
    let image = source.image().filter(|image| match image.pull {
        Pull::Always => true,
        Pull::IfNotPresent => context.store.image(&image.reference).is_none(),
        Pull::Never => false,
    });
    let Some(image) = image.cloned() else { return Ok(()) };
    let progress = context.pulls.announce(name, &image);
    let pulled = off_thread(context, move |it| images::pull(it, &image, &progress, &|| true)).await;
    pulled.map_err(|fault| Error::Refused(fault.at(&source.origin).message))
}
