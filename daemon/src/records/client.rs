//! One client of `events`. It has a queue of its own, so that a slow one loses only its own records.

use std::{
    fmt::Write,
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::Arc,
};

use bpfapp_api::{Name, bus::EventsOptions};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::Notify,
};

use super::{buffer::Item, format::Format};

const MAX_QUEUED_BYTES: usize = 2 << 20;

pub struct Client {
    pub application: Name,
    pub map: String,
    pub options: EventsOptions,
    queue: Mutex<Queue>,
    has_news: Notify,
}

#[derive(Default)]
struct Queue {
    format: Format,
    lines: String,
    /// How many records after `lines` were lost.
    lost: u64,
    has_ended: bool,
}

impl Queue {
    fn note_losses(&mut self) {
        if let lost @ 1.. = std::mem::take(&mut self.lost) {
            let _ = writeln!(self.lines, "{{\"lost\":{lost}}}");
        }
    }
}

impl Client {
    pub fn new(application: Name, map: String, options: EventsOptions) -> Self {
        Self { application, map, options, queue: Mutex::default(), has_news: Notify::new() }
    }

    /// The client's end of a new socket, and the work of writing to it until either side is done.
    pub fn connect(self: Arc<Self>) -> io::Result<(OwnedFd, impl Future<Output = ()>)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut socket = tokio::net::UnixStream::from_std(ours)?;
        let delivery = async move {
            let ((mut input, mut output), mut byte) = (socket.split(), [0]);
            let write = async {
                while let Some(lines) = self.next_lines().await {
                    output.write_all(lines.as_bytes()).await?;
                }
                io::Result::Ok(())
            };
            tokio::select! {
                _ = write => {}
                _ = input.read(&mut byte) => {}
            }
            self.queue.lock().has_ended = true;
        };
        Ok((theirs.into(), delivery))
    }

    async fn next_lines(&self) -> Option<String> {
        loop {
            {
                let mut queue = self.queue.lock();
                queue.note_losses();
                if queue.has_ended || !queue.lines.is_empty() {
                    return Some(std::mem::take(&mut queue.lines)).filter(|text| !text.is_empty());
                }
            }
            self.has_news.notified().await;
        }
    }

    pub fn set_format(&self, format: Format) {
        self.queue.lock().format = format;
    }

    pub fn has_left(&self) -> bool {
        self.queue.lock().has_ended
    }

    pub fn take(&self, item: Item<'_>) {
        let queue = &mut *self.queue.lock();
        match item {
            _ if queue.has_ended => {}
            Item::Lost(count) => queue.lost += count,
            Item::Record { .. } if queue.lines.len() >= MAX_QUEUED_BYTES => queue.lost += 1,
            Item::Record { bytes, padded } => {
                queue.note_losses();
                queue.lines += "{\"record\":";
                let rest = queue.format.decode(bytes, padded, &mut queue.lines);
                if !rest.is_empty() {
                    let _ = write!(queue.lines, ",\"rest\":\"{}\"", hex::encode(rest));
                }
                let _ = writeln!(queue.lines, ",\"size\":{}}}", bytes.len());
            }
        }
        self.has_news.notify_one();
    }

    /// Closes the socket after what is queued, with the cause as its last line.
    pub fn end(&self, cause: &str) {
        let mut queue = self.queue.lock();
        queue.note_losses();
        let _ = writeln!(queue.lines, "{}", serde_json::json!({ "end": cause }));
        queue.has_ended = true;
        self.has_news.notify_one();
    }

    pub fn refusal(&self, rival: &str) -> String {
        format!(
            "cannot read map {}: {rival}\n  a record goes to one reader only: stop that one, or \
             take records from it with --force\n  that of a perf buffer then gets nothing \
             until it is restarted",
            self.map
        )
    }
}
