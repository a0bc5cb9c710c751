//! Loading happens in child processes: a crash or a stuck verifier costs one request, and the
//! loaders' memory goes when they exit.

mod process;
mod pull;

use std::{
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use bpfapp_api::registries::Rule;
use bpfapp_image::Provenance;
use bpfapp_loader::{Cause, ChainLoad, Error, Load, LoadedChain, Subject};
use parking_lot::{Condvar, Mutex};
pub use process::serve;
pub use pull::PullRequest;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// A load that takes longer no longer counts against the number of processors.
const SLOW: Duration = Duration::from_millis(100);
const MOST_WORKERS: usize = 32;

/// One line of JSON; the answer is another.
#[derive(Serialize, Deserialize)]
enum Request {
    /// The object's `size` bytes follow the line.
    Object {
        load: Load,
        size: usize,
    },
    Chain(ChainLoad),
    Verify(Option<Provenance>, Rule),
    Pull(PullRequest),
}

fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

pub struct Workers {
    pool: Mutex<Pool>,
    freed: Condvar,
    pub processors: usize,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Worker>,
    busy_since: Vec<Instant>,
    timeout: Duration,
}

/// An idle worker, or leave to start one.
struct Turn {
    worker: Option<Worker>,
    since: Instant,
    timeout: Duration,
}

impl Workers {
    pub fn new() -> Self {
        let processors = thread::available_parallelism().map_or(1, usize::from);
        Self { pool: Mutex::default(), freed: Condvar::new(), processors }
    }

    pub fn set_timeout(&self, timeout: Duration) {
        self.pool.lock().timeout = timeout;
    }

    /// `meanwhile` is done while the worker loads, or while there is none to be had.
    pub fn load(&self, load: Load, object: &[u8], meanwhile: impl FnOnce()) -> Result<(), Error> {
        let request = Request::Object { load, size: object.len() };
        let turn = self.pool.lock().take_turn(self.processors);
        match turn {
            Some(turn) => self.call_in(turn, &request, object, meanwhile),
            None => {
                meanwhile();
                self.call_in(self.await_turn(), &request, object, || ())
            }
        }
    }

    pub fn load_chain(&self, chain: ChainLoad) -> Result<LoadedChain, Error> {
        self.call(&Request::Chain(chain))
    }

    /// The inner result is the verdict on the signatures, or with no `image`, on the rule's keys.
    pub fn verify(
        &self,
        image: Option<Provenance>,
        rule: Rule,
    ) -> Result<Result<(), bpfapp_image::Error>, Error> {
        self.call(&Request::Verify(image, rule))
    }

    pub fn dismiss_idle(&self) {
        let idle = std::mem::take(&mut self.pool.lock().idle);
        drop(idle);
    }

    fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        self.call_in(self.await_turn(), request, &[], || ())
    }

    fn call_in<T: DeserializeOwned>(
        &self,
        Turn { worker, since, timeout }: Turn,
        request: &Request,
        payload: &[u8],
        meanwhile: impl FnOnce(),
    ) -> Result<T, Error> {
        let outcome = worker.map_or_else(Worker::spawn, Ok).and_then(|mut worker| {
            worker.send(request, payload, timeout)?;
            meanwhile();
            Ok((worker.receive()?, worker))
        });
        let mut pool = self.pool.lock();
        if let Some(at) = pool.busy_since.iter().position(|start| *start == since) {
            pool.busy_since.swap_remove(at);
        }
        self.freed.notify_one();
        let (answer, worker): (Result<T, Error>, _) = outcome.map_err(|error| Error {
            subject: Subject::Object,
            message: error.to_string(),
            cause: Cause::Transient,
        })?;
        // libbpf takes a shortage for a feature that the kernel lacks, and remembers that.
        if answer.is_ok() {
            pool.idle.push(worker);
        }
        drop(pool);
        answer
    }

    fn await_turn(&self) -> Turn {
        let mut pool = self.pool.lock();
        loop {
            if let Some(turn) = pool.take_turn(self.processors) {
                return turn;
            }
            self.freed.wait_for(&mut pool, SLOW);
        }
    }
}

impl Pool {
    fn take_turn(&mut self, processors: usize) -> Option<Turn> {
        while self.idle.pop_if(|worker| !matches!(worker.child.try_wait(), Ok(None))).is_some() {}
        let quick = self.busy_since.iter().filter(|start| start.elapsed() < SLOW).count();
        if self.idle.is_empty() && (quick >= processors || self.busy_since.len() >= MOST_WORKERS) {
            return None;
        }
        let since = Instant::now();
        self.busy_since.push(since);
        Some(Turn { worker: self.idle.pop(), since, timeout: self.timeout })
    }
}

struct Worker {
    child: Child,
    socket: BufReader<UnixStream>,
    /// As the socket has it.
    timeout: Duration,
}

impl Worker {
    fn spawn() -> io::Result<Self> {
        let spawn = || {
            let (ours, theirs) = UnixStream::pair()?;
            // This names the running build even after a package upgrade has replaced its file.
            let child = (Command::new("/proc/self/exe").arg0("bpfappd").arg("--worker"))
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null())
                .spawn()?;
            Ok(Self { child, socket: BufReader::new(ours), timeout: Duration::ZERO })
        };
        spawn().map_err(|error: io::Error| {
            io::Error::other(format!("cannot start the loader: {error}"))
        })
    }

    fn send(&mut self, request: &Request, payload: &[u8], timeout: Duration) -> io::Result<()> {
        let mut message = line(request)?;
        message.extend(payload);
        let mut socket = self.socket.get_ref();
        if std::mem::replace(&mut self.timeout, timeout) != timeout {
            socket.set_read_timeout(Some(timeout))?;
            socket.set_write_timeout(Some(timeout))?;
        }
        socket.write_all(&message).map_err(|error| self.explain(&error))
    }

    fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut answer = String::new();
        match self.socket.read_line(&mut answer) {
            Ok(0) => Err(self.death()),
            Ok(_) => Ok(serde_json::from_str(&answer)?),
            Err(error) => Err(self.explain(&error)),
        }
    }

    fn explain(&mut self, error: &io::Error) -> io::Error {
        match error.kind() {
            io::ErrorKind::WouldBlock => io::Error::other(format!(
                "loading took more than {:?}\n  raise load_timeout in daemon.toml",
                self.timeout
            )),
            _ => self.death(),
        }
    }

    fn death(&mut self) -> io::Error {
        let status = self.child.wait();
        status.map_or_else(|error| error, |it| io::Error::other(format!("the loader died ({it})")))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
