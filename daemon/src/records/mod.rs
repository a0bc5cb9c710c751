//! Ring and perf buffers. Reading one consumes it, so each has one reader here, which hands every
//! record to all that want it: the journal and the clients of `events`.

mod aya_log;
mod buffer;
mod client;
mod format;
mod journal;
mod log;
mod reader;
mod rivals;

use std::{
    collections::BTreeMap,
    os::fd::OwnedFd,
    sync::{Arc, OnceLock},
};

use bpfapp_api::{
    Bytecode, Fault, Name,
    bus::{Error, EventsOptions},
    log::{AYA_LOGS, Log, require_buffer},
};
use bpfapp_object::choices;
use client::Client;
use format::Format;
pub use log::Counts;
use log::Logger;
use parking_lot::{Mutex, MutexGuard};
use reader::{Reader, Sink};
use tracing::warn;

use crate::{
    app::no_such_application,
    context::Context,
    jobs::Cause,
    version::{PinnedMap, Version},
};

#[derive(Default)]
pub struct Records(Mutex<State>);

#[derive(Default)]
struct State {
    /// By the id of their map.
    readers: BTreeMap<u32, Reader>,
    /// The applications whose buffers are wanted.
    followed: BTreeMap<Name, Followed>,
}

#[derive(Default)]
struct Followed {
    loggers: BTreeMap<String, Arc<Logger>>,
    clients: Vec<Arc<Client>>,
    /// The version that these read; none while a log is refused, so that it is tried again.
    version: Option<Arc<Version>>,
    /// The refusals that have been reported.
    refusals: Vec<String>,
}

/// A version, and its object once that is needed.
struct Source<'a> {
    version: &'a Version,
    context: &'a Context,
    bytecode: OnceLock<Result<Arc<Bytecode>, Fault>>,
}

impl Records {
    /// Reads the buffers of the version that runs now. Fails if a declared log cannot be kept.
    pub fn follow(
        &self,
        name: &Name,
        version: Option<&Arc<Version>>,
        context: &Context,
    ) -> Result<(), Fault> {
        let mut state = self.0.lock();
        let Some(version) = version else {
            let ours = state.followed.remove(name).unwrap_or_default();
            let retired = retire(&mut state.readers, |_, sink| sink.application() != name);
            drop(state);
            drop(retired);
            ours.clients.iter().for_each(|client| client.end(&format!("{name} is unloaded")));
            return Ok(());
        };
        // A buffer that has been replaced is read to its end first, by the types that wrote it.
        loop {
            let retired = retire(&mut state.readers, |id, sink| {
                sink.application() != name || is_fed_by(sink, id, version)
            });
            if retired.is_empty() {
                break;
            }
            MutexGuard::unlocked(&mut state, || drop(retired));
        }
        let State { readers, followed } = &mut *state;
        let mut ours = followed.remove(name).unwrap_or_default();
        let outcome =
            if ours.reads(version) { Ok(()) } else { ours.move_to(version, readers, context) };
        if !(ours.loggers.is_empty() && ours.clients.is_empty()) {
            followed.insert(name.clone(), ours);
        }
        outcome
    }

    /// Returns the socket on which a new client gets each record of `map`.
    pub fn subscribe(
        context: &Arc<Context>,
        name: Name,
        map: String,
        options: EventsOptions,
    ) -> Result<OwnedFd, Error> {
        context.catch_up();
        let entry = context.board.get(&name).ok_or_else(|| no_such_application(&name))?;
        // A pass that replaces this version follows the new one only once we are listed.
        let mut state = context.records.0.lock();
        let version = entry.version_with_maps()?;
        let client = Arc::new(Client::new(name.clone(), map, options));
        let (theirs, delivery) = (client.clone().connect())
            .map_err(|error| Error::Failed(format!("cannot make a socket: {error}")))?;
        Source::new(&version, context).serve(&client, &mut state.readers)?;
        state.followed.entry(name).or_default().clients.push(client.clone());
        let context = context.clone();
        tokio::spawn(async move {
            delivery.await;
            tokio::task::spawn_blocking(move || context.records.forget(&client));
        });
        Ok(theirs)
    }

    fn forget(&self, client: &Arc<Client>) {
        let mut state = self.0.lock();
        let is_it = |sink: &Sink| matches!(sink, Sink::Client(one) if Arc::ptr_eq(one, client));
        let retired = retire(&mut state.readers, |_, sink| !is_it(sink));
        state.followed.retain(|_, followed| {
            followed.clients.retain(|other| !Arc::ptr_eq(other, client));
            !(followed.loggers.is_empty() && followed.clients.is_empty())
        });
        drop(state);
        drop(retired);
    }

    /// Gives way to readers that have come since, and tries the refused logs again.
    pub fn audit(&self, context: &Context) {
        let suspects: Vec<_> = self.0.lock().readers.values().filter_map(Reader::audit).collect();
        let refusals: Vec<_> =
            suspects.iter().filter_map(|map| Some((map.id, rivals::other_readers(map)?))).collect();
        let mut state = self.0.lock();
        let State { readers, followed } = &mut *state;
        let mut retired = Vec::new();
        for (id, refusal) in refusals {
            let Some(reader) = readers.remove(&id) else { continue };
            let sinks = reader.take_sinks();
            retired.push(reader);
            for sink in sinks {
                if let Sink::Client(client) = &sink {
                    client.end(&client.refusal(&refusal));
                } else if let Some(followed) = followed.get_mut(sink.application()) {
                    followed.version = None;
                }
            }
        }
        readers.values().for_each(Reader::refresh);
        for (name, followed) in followed {
            if followed.version.is_none() && !followed.loggers.is_empty() {
                context.jobs.wake(name, Cause::TARGETS);
            }
        }
        drop(state);
        drop(retired);
    }

    /// Each log's application, map and counts.
    pub fn counts(&self) -> Vec<(Name, String, Counts)> {
        let state = self.0.lock();
        let loggers = state.followed.values().flat_map(|followed| followed.loggers.values());
        loggers.map(|log| (log.application.clone(), log.map.clone(), log.counts())).collect()
    }
}

impl Followed {
    fn reads(&self, version: &Version) -> bool {
        self.version.as_ref().is_some_and(|read| {
            read.record.digest == version.record.digest && read.generation == version.generation
        })
    }

    fn move_to(
        &mut self,
        version: &Arc<Version>,
        readers: &mut BTreeMap<u32, Reader>,
        context: &Context,
    ) -> Result<(), Fault> {
        let (application, source) = (version.application(), Source::new(version, context));
        let logs: BTreeMap<_, _> =
            version.maps.keys().filter_map(|map| Some((map, log_of(version, map)?))).collect();
        self.loggers.retain(|map, _| logs.contains_key(map));
        self.clients.retain(|client| {
            source.serve(client, readers).inspect_err(|error| client.end(&error.message())).is_ok()
        });

        let (mut outcome, reported) = (Ok(()), std::mem::take(&mut self.refusals));
        for (map, log) in logs {
            let new = || Arc::new(Logger::new(application.name.clone(), map.clone()));
            let logger = self.loggers.entry(map.clone()).or_insert_with(new);
            let Err(cause) = source.log(logger, &log, readers) else { continue };
            let message = format!("map {map} is not logged: {cause}");
            if application.maps.get(map).is_some_and(|options| options.log.is_some()) {
                outcome = Err(Fault::new(&message));
            } else if !reported.contains(&message) {
                warn!(bpfapp = %application.name, "{message}");
            }
            self.refusals.push(message);
        }
        self.version = self.refusals.is_empty().then(|| version.clone());
        outcome
    }
}

/// Drops the sinks that are not `wanted` on their map's id, and takes out the readers that are left
/// with none, for the caller to drop once it has unlocked.
fn retire(readers: &mut BTreeMap<u32, Reader>, wanted: impl Fn(u32, &Sink) -> bool) -> Vec<Reader> {
    let idle = readers.extract_if(.., |id, reader| !reader.keep(|sink| wanted(*id, sink)));
    idle.map(|(_, reader)| reader).collect()
}

/// Whether `version` has `sink` read the map with this id.
fn is_fed_by(sink: &Sink, id: u32, version: &Version) -> bool {
    version.maps.get(sink.map()).is_some_and(|map| map.id == id)
        && (matches!(sink, Sink::Client(_)) || log_of(version, sink.map()).is_some())
}

fn log_of(version: &Version, map: &str) -> Option<Log> {
    let declared = version.application().maps.get(map)?.log.clone();
    let implied = || is_aya_log(map, &version.maps[map]).then(Log::default);
    declared.or_else(implied).filter(|log| log.enable)
}

fn is_aya_log(name: &str, map: &PinnedMap) -> bool {
    name == AYA_LOGS && buffer::is_ring(map)
}

impl<'a> Source<'a> {
    fn new(version: &'a Version, context: &'a Context) -> Self {
        Self { version, context, bytecode: OnceLock::new() }
    }

    fn bytecode(&self) -> Result<&Arc<Bytecode>, String> {
        let digest = self.version.application().bytecode;
        let read = self.bytecode.get_or_init(|| self.context.store.bytecode(digest).map(Arc::new));
        read.as_ref().map_err(Fault::to_string)
    }

    fn format(&self, map: &str, record: Option<&str>) -> Result<Format, String> {
        match record {
            Some(record) => Format::typed(self.bytecode()?, record),
            None if is_aya_log(map, &self.version.maps[map]) => Ok(Format::AyaLog),
            None => Ok(Format::Raw),
        }
    }

    fn log(
        &self,
        logger: &Arc<Logger>,
        log: &Log,
        readers: &mut BTreeMap<u32, Reader>,
    ) -> Result<(), String> {
        logger.configure(self.format(&logger.map, log.record.as_deref())?, log);
        let sink = Sink::Log(logger.clone());
        Reader::join(readers, &self.version.maps[&logger.map], sink, |rival| {
            format!("{rival}\n  stop it, or share the records with log = {{ force = true }}")
        })
    }

    fn serve(
        &self,
        client: &Arc<Client>,
        readers: &mut BTreeMap<u32, Reader>,
    ) -> Result<(), Error> {
        let (object, name) = (&self.bytecode().map_err(Error::Failed)?.object, &client.map);
        let (Some(declared), Some(map)) = (object.map(name), self.version.maps.get(name)) else {
            let buffers = object.maps.iter().filter(|map| require_buffer(map).is_ok());
            return Err(Error::NoSuchMap(format!(
                "no map {name:?} in {}\n  its buffers are: {}",
                client.application,
                choices(buffers.map(|map| &map.name))
            )));
        };
        require_buffer(declared).map_err(Error::InvalidArgument)?;
        let logged = log_of(self.version, name).and_then(|log| log.record);
        let record = client.options.record.as_deref().or(logged.as_deref());
        client.set_format(self.format(name, record).map_err(Error::InvalidArgument)?);
        Reader::join(readers, map, Sink::Client(client.clone()), |rival| client.refusal(rival))
            .map_err(Error::Refused)
    }
}
