//! What a real daemon cannot be made to do on cue.

use std::{
    fs::{self, File},
    io::Write,
    os::{fd::OwnedFd, unix::net::UnixListener},
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use bpfapp_api::{
    bus::{Error, Json, MANAGER_PATH, SERVICE},
    status::{State, Status},
};
use tokio::{
    sync::mpsc,
    task::{JoinHandle, spawn_blocking},
    time::timeout,
};

use crate::{Ran, Root, closed_pipe};

const DUMP_LINES: usize = 100_000;

struct Manager {
    statuses: Arc<Mutex<Vec<Status>>>,
    questions: mpsc::UnboundedSender<()>,
}

#[zbus::interface(name = "org.bpfapp.Manager1")]
impl Manager {
    fn describe(&self, names: Vec<String>) -> Result<Json<Vec<Status>>, Error> {
        let mut statuses = self.statuses.lock().unwrap().clone();
        statuses.retain(|status| names.is_empty() || names.contains(&status.name));
        let _ = self.questions.send(());
        if statuses.len() < names.len() {
            return Err(Error::NoSuchApplication("no such application".into()));
        }
        Ok(Json(statuses))
    }

    fn dump_map(
        &self,
        _name: &str,
        map: &str,
        _json: bool,
        output: zbus::OwnedFd,
    ) -> Result<(), Error> {
        if map != "counts" {
            return Err(Error::NoSuchMap(format!("no map {map}")));
        }
        let written =
            File::from(OwnedFd::from(output)).write_all("1: 2\n".repeat(DUMP_LINES).as_bytes());
        written.map_err(|error| Error::Failed(error.to_string()))
    }
}

/// Serves one client.
struct Daemon {
    connection: zbus::Connection,
    statuses: Arc<Mutex<Vec<Status>>>,
    questions: mpsc::UnboundedReceiver<()>,
}

impl Daemon {
    async fn accept(listener: UnixListener, statuses: Vec<Status>) -> Self {
        listener.set_nonblocking(true).unwrap();
        let listener = tokio::net::UnixListener::from_std(listener).unwrap();
        let (stream, _) = soon(listener.accept()).await.unwrap();
        let statuses = Arc::new(Mutex::new(statuses));
        let (sender, questions) = mpsc::unbounded_channel();
        let manager = Manager { statuses: statuses.clone(), questions: sender };
        let builder = zbus::connection::Builder::unix_stream(stream.into_std().unwrap());
        let builder = builder.server(zbus::Guid::generate()).p2p().serve_at(MANAGER_PATH, manager);
        Self { connection: builder.build().await.unwrap(), statuses, questions }
    }

    async fn change(&self, status: Status) {
        let name = status.name.clone();
        self.statuses.lock().unwrap()[0] = status;
        // The client may have seen enough, and left.
        let _ = self
            .connection
            .emit_signal(None::<&str>, MANAGER_PATH, SERVICE, "Changed", &name)
            .await;
    }
}

async fn soon<T>(event: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(30), event).await.unwrap()
}

fn listen(root: &Root) -> UnixListener {
    let socket = root.path("run/bpfapp/private");
    let _ = fs::remove_file(&socket);
    UnixListener::bind(socket).unwrap()
}

fn start(mut command: Command) -> JoinHandle<Ran> {
    spawn_blocking(move || command.output().unwrap().into())
}

async fn run(root: &Root, command: Command, statuses: &[Status]) -> Ran {
    let listener = listen(root);
    let client = start(command);
    let _daemon = Daemon::accept(listener, statuses.into()).await;
    soon(client).await.unwrap()
}

fn status(name: &str, state: State) -> Status {
    let message = if state == State::Failed { "the reason" } else { "" };
    Status {
        name: name.into(),
        state,
        enforced: state == State::Ready,
        message: message.into(),
        ..Status::default()
    }
}

#[tokio::test]
async fn wait_outlasts_a_restart_and_asks_again_only_on_a_signal() {
    let root = Root::new();
    let client = start(root.command(&["wait", "--timeout", "30"]));
    let statuses = vec![status("a", State::Waiting), status("b", State::Disabled)];
    let mut first = Daemon::accept(listen(&root), statuses.clone()).await;
    soon(first.questions.recv()).await;
    first.connection.close().await.unwrap();

    let mut second = Daemon::accept(listen(&root), statuses).await;
    soon(second.questions.recv()).await;
    assert!(timeout(Duration::from_millis(500), second.questions.recv()).await.is_err());
    // More signals than the client's queue holds.
    for _ in 0..500 {
        second.change(status("a", State::Waiting)).await;
    }
    second.change(status("a", State::Ready)).await;
    soon(client).await.unwrap().succeeds();
}

#[tokio::test]
async fn wait_says_why_each_is_not_enforced() {
    let root = Root::new();
    let statuses =
        [status("a", State::Ready), status("b", State::Failed), status("c", State::Disabled)];
    let ran =
        run(&root, root.command(&["wait", "a", "b", "c", "d", "--timeout", "0"]), &statuses).await;
    ran.fails(1, "after 0 s\nb: failed\n  the reason\nc: disabled\nd: no such application\n");
    run(&root, root.command(&["wait", "a", "--timeout", "0"]), &statuses).await.succeeds();
}

#[test]
fn wait_gives_up_on_a_daemon_that_hangs() {
    let root = Root::new();
    let _silent = listen(&root);
    root.run(&["wait", "--timeout", "0.1"]).fails(1, "does not answer");
}

#[tokio::test]
async fn the_exit_status_covers_only_what_is_shown() {
    let root = Root::new();
    let statuses = [status("a", State::Ready), status("b", State::Failed)];
    let all = run(&root, root.command(&["status", "--json"]), &statuses).await;
    assert_eq!(all.code, Some(1));
    assert_eq!(serde_json::from_str::<Vec<Status>>(&all.stdout).unwrap(), statuses);
    let one = run(&root, root.command(&["status", "a", "--json"]), &statuses).await.succeeds();
    assert_eq!(serde_json::from_str::<Status>(&one).unwrap(), statuses[0]);
}

#[tokio::test]
async fn a_dump_streams_and_stops_quietly_when_its_reader_leaves() {
    let root = Root::new();
    let dump = |map| root.command(&["map", "dump", "a", map]);
    assert_eq!(run(&root, dump("counts"), &[]).await.succeeds().lines().count(), DUMP_LINES);
    run(&root, dump("other"), &[]).await.fails(1, "no map other");
    let mut unread = dump("counts");
    unread.stdout(closed_pipe());
    run(&root, unread, &[]).await.succeeds();
}
