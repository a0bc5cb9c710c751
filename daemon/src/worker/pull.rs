//! A pull has a worker to itself, so the daemon never holds a credential or a connection.

use std::{
    io::{self, BufRead, Read, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    time::{Duration, Instant},
};

use bpfapp_api::{Image, registries::Registries};
use bpfapp_image::{Client, Credentials, Error, Provenance, Pulled, architecture};
use serde::{Deserialize, Serialize};

use super::{Request, Worker, line};

/// How often the daemon asks itself whether to give up.
const TICK: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
pub struct PullRequest {
    pub image: Image,
    pub registries: Registries,
    pub auth_files: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
enum News {
    Progress {
        received: u64,
        size: u64,
    },
    Failed(Error),
    /// The object's `size` bytes follow the line.
    Pulled {
        provenance: Provenance,
        size: usize,
    },
}

impl PullRequest {
    /// The daemon's side.
    pub fn run(
        self,
        timeout: Duration,
        wanted: &dyn Fn() -> bool,
        progress: &dyn Fn(u64, u64),
    ) -> Result<(Provenance, Vec<u8>), Error> {
        let start = Instant::now();
        let run = || {
            let mut worker = Worker::spawn()?;
            worker.socket.get_ref().write_all(&line(&Request::Pull(self))?)?;
            worker.socket.get_ref().set_read_timeout(Some(TICK))?;
            let mut news = Vec::new();
            while wanted() && start.elapsed() < timeout {
                match worker.socket.read_until(b'\n', &mut news) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                    Ok(0) | Err(_) => return Err(worker.death()),
                    Ok(_) => {}
                }
                match serde_json::from_slice(&std::mem::take(&mut news))? {
                    News::Progress { received, size } => progress(received, size),
                    News::Failed(error) => return Ok(Err(error)),
                    News::Pulled { provenance, size } => {
                        let mut object = vec![0; size];
                        worker.socket.get_ref().set_read_timeout(Some(timeout))?;
                        worker.socket.read_exact(&mut object)?;
                        return Ok(Ok((provenance, object)));
                    }
                }
            }
            Err(io::Error::other(format!(
                "it took more than {timeout:?}\n  raise pull_timeout in daemon.toml"
            )))
        };
        run().map_err(Error::transient)?
    }

    /// The worker's side.
    pub(super) fn answer(&self, mut daemon: &UnixStream) -> io::Result<()> {
        let Self { image: Image { reference, auth_file, .. }, registries, auth_files } = self;
        let tell = move |news| { daemon }.write_all(&line(&news)?);
        let progress = |received, size| drop(tell(News::Progress { received, size }));
        let pulled = Credentials::find(reference, auth_file.as_deref(), auth_files)
            .and_then(|credentials| Client::connect(reference, registries, credentials, &progress))
            .and_then(|mut client| client.pull(architecture(), registries.rule_for(reference)));
        match pulled {
            Ok(Pulled { object, provenance, .. }) => {
                tell(News::Pulled { provenance, size: object.len() })?;
                daemon.write_all(&object)
            }
            Err(error) => tell(News::Failed(error)),
        }
    }
}
