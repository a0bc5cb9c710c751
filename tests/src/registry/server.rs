//! Just enough HTTP to stand in front of a registry, or in for a service beside it.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

/// With names in lower case.
type Headers = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub headers: Headers,
    pub body: Vec<u8>,
}

#[derive(Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
    /// How long the body takes to send.
    pub duration: Duration,
    /// Where the connection leads afterwards.
    pub tunnel: Option<SocketAddr>,
}

impl Request {
    pub fn new(method: &str, target: &str) -> Self {
        Self { method: method.into(), target: target.into(), ..Self::default() }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn send(&self, to: SocketAddr) -> Reply {
        let mut stream = BufReader::new(TcpStream::connect(to).unwrap());
        let mut headers = self.headers.clone();
        headers.entry("host".into()).or_insert(to.to_string());
        // 1.0 has no chunks.
        let start = format!("{} {} HTTP/1.0", self.method, self.target);
        let message = [&head(&start, headers, self.body.len()), &self.body[..]].concat();
        stream.get_mut().write_all(&message).unwrap();
        let ([_, status], headers) = read_head(&mut stream).unwrap();
        let mut reply = Reply { headers, ..Reply::new(status.parse().unwrap(), "") };
        stream.read_to_end(&mut reply.body).unwrap();
        reply
    }
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: body.into(), ..Self::default() }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.into(), value.to_string());
        self
    }

    pub fn header(&self, name: &str) -> &str {
        &self.headers[name]
    }
}

type Log = Mutex<Vec<(Instant, Request)>>;

/// It stops when it is dropped.
pub struct Server {
    pub address: SocketAddr,
    log: Arc<Log>,
}

impl Server {
    pub fn start(
        address: &str,
        answer: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let address = super::own_address(address);
        let (listener, answer) = (TcpListener::bind(address).unwrap(), Arc::new(answer));
        let server = Self { address, log: Arc::default() };
        let log = Arc::downgrade(&server.log);
        thread::spawn(move || {
            while let (Ok((stream, _)), Some(log)) = (listener.accept(), log.upgrade()) {
                let answer = answer.clone();
                thread::spawn(move || serve(stream, &*answer, log));
            }
        });
        server
    }

    pub fn image(&self, name: &str) -> String {
        format!("{}/{name}", self.address)
    }

    /// When each request came whose target has `part`, and the request.
    pub fn requests(&self, part: &str) -> Vec<(Instant, Request)> {
        self.log
            .lock()
            .unwrap()
            .iter()
            .filter(|(_, it)| it.target.contains(part))
            .cloned()
            .collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.log = Arc::default();
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(stream: TcpStream, answer: &dyn Fn(&Request) -> Reply, log: Arc<Log>) -> io::Result<()> {
    const PARTS: usize = 16;
    let mut stream = BufReader::new(stream);
    // A TLS handshake.
    if stream.fill_buf()?.first() == Some(&0x16) {
        return stream.get_mut().write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
    }
    let ([method, target], headers) = read_head(&mut stream)?;
    let mut request = Request { method, target, headers, body: Vec::new() };
    request.body.resize(request.header("content-length").parse().unwrap_or(0), 0);
    stream.read_exact(&mut request.body)?;
    log.lock().unwrap().push((Instant::now(), request.clone()));
    drop(log);

    let (reply, mut stream) = (answer(&request), stream.into_inner());
    if let Some(address) = reply.tunnel {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut far = TcpStream::connect(address)?;
        let (mut from, mut to) = (far.try_clone()?, stream.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        return io::copy(&mut stream, &mut far).and(far.shutdown(Shutdown::Both));
    }
    stream.write_all(&head(
        &format!("HTTP/1.1 {} X", reply.status),
        reply.headers,
        reply.body.len(),
    ))?;
    reply.body.chunks(reply.body.len() / PARTS + 1).try_for_each(|part| {
        thread::sleep(reply.duration / PARTS as u32);
        stream.write_all(part)
    })
}

fn head(start: &str, mut headers: Headers, length: usize) -> Vec<u8> {
    headers.insert("content-length".into(), length.to_string());
    headers.insert("connection".into(), "close".into());
    let lines: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    format!("{start}\r\n{lines}\r\n").into()
}

/// The first line's first two words, and the headers.
fn read_head(stream: &mut impl BufRead) -> io::Result<([String; 2], Headers)> {
    let mut lines = stream.lines();
    let start = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut words = start.split(' ').map(String::from);
    let fields = lines.map_while(|line| {
        let (name, value) = line.as_ref().ok()?.split_once(':')?;
        Some((name.to_lowercase(), value.trim().into()))
    });
    Ok((std::array::from_fn(|_| words.next().unwrap_or_default()), fields.collect()))
}
