//! `events`: the records of a ring or perf buffer, as they come.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    os::fd::OwnedFd,
};

use anyhow::{Context, Result, bail};
use bpfapp_api::{Paths, bus::EventsOptions};

use crate::{
    Outcome,
    cli::Events,
    client::{Error, connect},
    output::{complain, one_line},
};

pub async fn events(paths: &Paths, arguments: Events) -> Result<Outcome> {
    let Events { app, map, record, json, force, count } = arguments;
    let options = EventsOptions { record, force: Some(force) };
    let manager = connect(paths).await?;
    let socket = manager.events(&app, &map, options).await.map_err(Error::from)?;
    // It would not be read from here on.
    let _ = manager.inner().connection().clone().close().await;
    complain(format_args!("reading {app}/{map}"));
    let mut records = 0;
    for line in BufReader::new(File::from(OwnedFd::from(socket))).lines() {
        let line = line.context("cannot read the records")?;
        let record = line.strip_prefix("{\"record\":");
        if record.is_none() {
            let notice: serde_json::Value = serde_json::from_str(&line)?;
            if let Some(cause) = notice["end"].as_str() {
                bail!("{cause}");
            }
            complain(format_args!("{} records were lost", notice["lost"]));
        }
        let bare = record.and_then(|record| record.rsplit_once(",\"size\":")).map(|(bare, _)| bare);
        if let Some(text) = if json { Some(&*line) } else { bare } {
            match writeln!(io::stdout(), "{}", one_line(text)) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    return Ok(Outcome::Success);
                }
                written => written.context("cannot write the output")?,
            }
        }
        records += u64::from(record.is_some());
        if Some(records) == count {
            return Ok(Outcome::Success);
        }
    }
    Err(Error::Lost("it has stopped".into()).into())
}
