//! The kubelet's side of CSI. It shares no message with the driver, so a wrong field number shows.

use std::{
    error::Error,
    fs,
    path::{Path, PathBuf},
};

use tokio::{net::UnixStream, runtime::Runtime};

pub const OK: u8 = 0;
pub const INVALID: u8 = 3;
pub const NOT_FOUND: u8 = 5;
pub const DENIED: u8 = 7;
pub const UNAVAILABLE: u8 = 14;

pub struct Kubelet {
    pub directory: PathBuf,
    runtime: Runtime,
}

#[derive(Clone, Copy)]
pub struct Volume<'a> {
    pub namespace: &'a str,
    pub application: &'a str,
    pub maps: &'a str,
    pub group: &'a str,
    pub read_only: bool,
}

#[derive(Debug)]
pub struct Answer {
    pub code: u8,
    message: String,
    pub body: Vec<u8>,
}

impl Answer {
    #[track_caller]
    pub fn is(self, code: u8, words: &[&str]) {
        let says = words.iter().all(|word| self.message.contains(word));
        assert!(self.code == code && says, "expected {code} and {words:?}: {self:?}");
    }
}

impl Kubelet {
    pub fn new(directory: PathBuf) -> Self {
        fs::create_dir_all(directory.join("plugins_registry")).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { directory, runtime }
    }

    pub fn sockets(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.directory.join("plugins_registry")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Makes a pod's directory, and returns where its volume goes.
    pub fn target(&self, pod: impl ToString) -> PathBuf {
        let directory = self.directory.join("pods").join(pod.to_string());
        fs::create_dir_all(&directory).unwrap();
        directory.join("mount")
    }

    pub fn publish(&self, target: &Path, volume: Volume<'_>) -> Answer {
        let attribute = |key, value| field(8, [field(1, key), field(2, value)].concat());
        let request = [
            field(1, "id"),
            field(4, target.to_str().unwrap()),
            field(5, field(2, field(3, volume.group))),
            vec![6 << 3, volume.read_only.into()],
            attribute("csi.storage.k8s.io/pod.namespace", volume.namespace),
            attribute("csi.bpfman.io/program", volume.application),
            attribute("csi.bpfman.io/maps", volume.maps),
        ];
        self.call("csi.v1.Node/NodePublishVolume", &request.concat())
    }

    pub fn unpublish(&self, target: &Path) -> Answer {
        let request = [field(1, "id"), field(2, target.to_str().unwrap())];
        self.call("csi.v1.Node/NodeUnpublishVolume", &request.concat())
    }

    /// A driver that is not there is unavailable.
    pub fn call(&self, method: &str, request: &[u8]) -> Answer {
        self.runtime.block_on(self.exchange(method, request)).unwrap_or_else(|error| Answer {
            code: UNAVAILABLE,
            message: error.to_string(),
            body: Vec::new(),
        })
    }

    async fn exchange(&self, method: &str, request: &[u8]) -> Result<Answer, Box<dyn Error>> {
        let socket = UnixStream::connect(self.sockets().first().ok_or("no socket")?).await?;
        let (client, connection) = h2::client::handshake(socket).await?;
        tokio::spawn(connection);
        let head = http::Request::post(format!("http://localhost/{method}"));
        let head = head.header("content-type", "application/grpc").body(())?;
        let (response, mut sender) = client.ready().await?.send_request(head, false)?;
        let length = u32::try_from(request.len())?.to_be_bytes();
        sender.send_data([&[0], &length[..], request].concat().into(), true)?;
        let (head, mut stream) = response.await?.into_parts();
        let mut body = Vec::new();
        while let Some(data) = stream.data().await {
            body.extend(data?);
        }
        let fields = stream.trailers().await?.unwrap_or(head.headers);
        let text = |name| fields.get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
        Ok(Answer {
            code: text("grpc-status").parse()?,
            message: text("grpc-message").replace("%20", " "),
            body: body.into_iter().skip(5).collect(),
        })
    }
}

/// A string or a message, in protobuf's encoding.
pub fn field(number: u8, value: impl AsRef<[u8]>) -> Vec<u8> {
    let (mut bytes, mut length) = (vec![number << 3 | 2], value.as_ref().len());
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    bytes.extend(value.as_ref());
    bytes
}
