//! Entries with any fields, in journald's own protocol. `tracing` needs their names at compile time.

use std::{io, os::unix::net::UnixDatagram, time::Duration};

const SOCKET: &str = "/run/systemd/journal/socket";
const MAX_NAME: usize = 64;
/// How long a journal that is behind may hold up a buffer, once.
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Entry(Vec<u8>);

impl Entry {
    /// `name` is upper-case ASCII. The value goes by its length, so nothing in it can start a field.
    pub fn add(&mut self, name: &str, value: &str) {
        self.0.extend(name.bytes().take(MAX_NAME).chain(*b"\n"));
        self.0.extend((value.len() as u64).to_le_bytes());
        self.0.extend(value.bytes().chain(*b"\n"));
    }
}

pub struct Journal {
    socket: UnixDatagram,
    is_stalled: bool,
}

impl Journal {
    /// `None` unless the daemon's own log goes there.
    pub fn open() -> Option<Self> {
        std::env::var_os("JOURNAL_STREAM").filter(|_| std::path::Path::new(SOCKET).exists())?;
        let socket = UnixDatagram::unbound().ok()?;
        socket.set_write_timeout(Some(PATIENCE)).ok()?;
        Some(Self { socket, is_stalled: false })
    }

    /// Returns whether the journal took it.
    pub fn send(&mut self, entry: &Entry) -> bool {
        let sent = self.socket.send_to(&entry.0, SOCKET);
        let is_stalled = matches!(&sent, Err(error) if error.kind() == io::ErrorKind::WouldBlock);
        if std::mem::replace(&mut self.is_stalled, is_stalled) != is_stalled {
            let _ = self.socket.set_nonblocking(is_stalled);
        }
        sent.is_ok()
    }
}
