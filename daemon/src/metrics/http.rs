//! `GET /metrics`, and nothing else. Anyone who reaches the port can ask, so all of it is bounded.

use std::{io, net::SocketAddr, os::fd::AsRawFd, sync::Arc, time::Duration};

use bpfapp_api::Fault;
use nix::sys::socket::{Shutdown, setsockopt, shutdown, sockopt::IpFreebind};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{Mutex, Semaphore, watch},
    time::{sleep, timeout},
};

use crate::{commands::off_thread, context::Context, heap};

const MAX_CONNECTIONS: usize = 16;
const MAX_REQUEST_BYTES: usize = 8192;
const MAX_HEADERS: usize = 64;
const TIME_TO_ASK: Duration = Duration::from_secs(3);
const TIME_TO_READ: Duration = Duration::from_secs(10);

/// The socket that the settings ask for, if they do.
#[derive(Default)]
pub struct Listener(watch::Sender<Option<(SocketAddr, Arc<TcpListener>)>>);

impl Listener {
    /// If the new address cannot be had, the old one stays.
    pub fn set(&self, address: Option<SocketAddr>) -> Result<(), Fault> {
        let old = self.0.borrow().clone();
        if address == old.as_ref().map(|(address, _)| *address) {
            return Ok(());
        }
        let mut bound = address.map(bind).transpose();
        let is_in_the_way = |old: &SocketAddr| address.is_some_and(|new| new.port() == old.port());
        if let Some((old, socket)) = old.filter(|(old, _)| bound.is_ok() || is_in_the_way(old)) {
            // This frees the port now, while the socket is closed a moment later.
            let _ = shutdown(socket.as_raw_fd(), Shutdown::Both);
            bound = bound.or_else(|_| address.map(bind).transpose());
            if bound.is_err() {
                self.0.send_replace(bind(old).ok());
            }
        }
        self.0.send_replace(bound?);
        Ok(())
    }
}

fn bind(address: SocketAddr) -> Result<(SocketAddr, Arc<TcpListener>), Fault> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // The daemon starts before any interface has its address.
        setsockopt(&socket, IpFreebind, &true)?;
        socket.bind(address)?;
        socket.listen(64)
    };
    listen().map(|socket| (address, socket.into())).map_err(|error: io::Error| {
        Fault::new(format!(
            "cannot serve metrics at {address}: {error}\n  set another metrics_address"
        ))
    })
}

pub async fn serve(context: Arc<Context>) {
    let mut listeners = context.metrics.0.subscribe();
    loop {
        let listener = listeners.borrow_and_update().clone();
        let accept = async {
            match listener {
                Some((_, listener)) => accept(&listener, &context).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            _ = listeners.changed() => {}
            () = accept => {}
        }
    }
}

async fn accept(listener: &TcpListener, context: &Arc<Context>) {
    let (places, turn) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), Arc::new(Mutex::new(())));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (context, turn) = (context.clone(), turn.clone());
        tokio::spawn(async move {
            // A client that is slow or has gone is no news.
            let _ = answer(stream, &context, &turn).await;
            drop(place);
            off_thread(&context, |_| heap::return_free_memory()).await;
        });
    }
}

async fn answer(mut stream: TcpStream, context: &Arc<Context>, turn: &Mutex<()>) -> io::Result<()> {
    let (status, body) = match timeout(TIME_TO_ASK, read_request(&mut stream)).await?? {
        Ok(()) => {
            let _turn = turn.lock().await;
            ("200 OK", off_thread(context, super::render).await)
        }
        Err(status) => (status, "The metrics are at GET /metrics.\n".into()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nAllow: GET\r\nConnection: close\r\n\r\n",
        body.len()
    );
    let write = async {
        stream.write_all(head.as_bytes()).await?;
        stream.write_all(body.as_bytes()).await?;
        stream.shutdown().await
    };
    timeout(TIME_TO_READ, write).await?
}

/// The inner error is the status to refuse it with.
async fn read_request(stream: &mut TcpStream) -> io::Result<Result<(), &'static str>> {
    let (mut bytes, mut length) = (vec![0; MAX_REQUEST_BYTES], 0);
    while length < bytes.len() {
        match stream.read(&mut bytes[length..]).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            more => length += more,
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..length]) {
            Ok(httparse::Status::Partial) => continue,
            Ok(httparse::Status::Complete(_)) => {}
            Err(_) => return Ok(Err("400 Bad Request")),
        }
        return Ok(match (request.method, request.path.and_then(|path| path.split('?').next())) {
            (Some("GET"), Some("/metrics")) => Ok(()),
            (Some("GET"), _) => Err("404 Not Found"),
            _ => Err("405 Method Not Allowed"),
        });
    }
    Ok(Err("431 Request Header Fields Too Large"))
}
