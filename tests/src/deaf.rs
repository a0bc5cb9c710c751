//! A D-Bus client that has been let in, and reads nothing from then on.

use std::{
    io::{BufRead, BufReader, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
    thread::{self, JoinHandle},
};

/// Dropping it hangs up.
pub struct DeafClient {
    stream: UnixStream,
    flood: Option<JoinHandle<bool>>,
}

impl DeafClient {
    /// Connects as this process's effective user.
    pub fn connect(socket: impl AsRef<Path>) -> Self {
        let mut stream = UnixStream::connect(socket).unwrap();
        let user = hex::encode(nix::unistd::geteuid().to_string());
        write!(stream, "\0AUTH EXTERNAL {user}\r\n").unwrap();
        let mut answer = String::new();
        BufReader::new(&stream).read_line(&mut answer).unwrap();
        assert!(answer.starts_with("OK"), "{answer}");
        stream.write_all(b"BEGIN\r\n").unwrap();
        Self { stream, flood: None }
    }

    pub fn send(&mut self, message: &[u8]) {
        self.stream.write_all(message).unwrap();
    }

    /// Sends in the background, as fast as the other end takes it.
    pub fn flood(&mut self, messages: Vec<u8>, times: usize) {
        let mut stream = self.stream.try_clone().unwrap();
        let send = move || (0..times).all(|_| stream.write_all(&messages).is_ok());
        self.flood = Some(thread::spawn(send));
    }

    /// Waits until the other end has taken the whole flood.
    #[track_caller]
    pub fn finish_flood(&mut self) {
        let flood = self.flood.take().unwrap();
        crate::eventually("the flood is sent", || flood.is_finished());
        assert!(flood.join().unwrap(), "the client was cut off");
    }
}

impl Drop for DeafClient {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
        self.flood.take().map(JoinHandle::join);
    }
}
