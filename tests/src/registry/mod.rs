//! A real registry in the test's network namespace, and the tools that fill it.

mod cosign;
mod keyless;
mod pki;
mod server;

use std::{
    fs,
    net::{SocketAddr, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use base64::{Engine, prelude::BASE64_STANDARD};
pub use cosign::{Format, Key};
pub use keyless::{ISSUER, Sigstore};
pub use pki::Authority;
use serde_json::{Value, json};
pub use server::{Reply, Request, Server};

use crate::{Outcome, Running, eventually, files, ip, paths};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const PASSWORD: &str = "hunter2";
const PASSWORD_HASH: &str = "$2y$04$abcdefghijklmnopqrstuuV3duMsC0HpUex6N9qapiuOHHWkwRXVm";

/// Debian's `docker-registry`. It stops when it is dropped.
pub struct Registry {
    pub address: SocketAddr,
    storage: PathBuf,
    _process: Running,
}

impl Registry {
    /// On loopback, with no TLS and no login.
    pub fn start() -> Self {
        Self::start_at("127.0.0.1:5000", json!({}))
    }

    /// It lets in `user`, with [`PASSWORD`].
    pub fn start_with_password() -> Self {
        let path = temporary(format!("user:{PASSWORD_HASH}\n"));
        Self::start_at(
            "127.0.0.1:5000",
            json!({ "auth": { "htpasswd": { "realm": "r", "path": path } } }),
        )
    }

    /// `settings` may have `tls` and `auth`. What was pushed to an address is still there after a restart.
    pub fn start_at(address: &str, settings: Value) -> Self {
        let address = own_address(address);
        let storage = PathBuf::from(format!("/run/registry/{}-{}", address.ip(), address.port()));
        let mut config = json!({
            "version": "0.1",
            "storage": { "filesystem": { "rootdirectory": storage } },
            "http": { "addr": address.to_string(), "tls": settings["tls"] },
        });
        if !settings["auth"].is_null() {
            config["auth"] = settings["auth"].clone();
        }
        let mut command = Command::new(paths::tool("docker-registry"));
        let mut process = Running::start(command.arg("serve").arg(temporary(config.to_string())));
        eventually("the registry listens", || {
            assert!(process.is_running(), "the registry did not start with {config}");
            TcpStream::connect(address).is_ok()
        });
        Self { address, storage, _process: process }
    }

    pub fn image(&self, name: &str) -> String {
        format!("{}/{name}", self.address)
    }

    /// Pushes with `bpfappctl`, and returns the image's name with its digest.
    #[track_caller]
    pub fn push(&self, object: &Path, name: &str) -> String {
        let mut command = Command::new(paths::program("bpfappctl"));
        command.args(["image", "push"]).arg(object).arg(self.image(name));
        Running::start(&mut command).finish().succeeds().stdout.trim().into()
    }

    /// Returns the blob's descriptor.
    pub fn put_blob(&self, repository: &str, media_type: &str, bytes: &[u8]) -> Value {
        let begun =
            Request::new("POST", &format!("/v2/{repository}/blobs/uploads/")).send(self.address);
        let target = format!("{}&digest={}", begun.header("location"), digest(bytes));
        let put = Request { body: bytes.into(), ..Request::new("PUT", &target) };
        assert_eq!(put.send(self.address).status, 201);
        json!({ "mediaType": media_type, "digest": digest(bytes), "size": bytes.len() })
    }

    /// Returns the manifest's descriptor.
    pub fn put_manifest(&self, name: &str, manifest: &Value) -> Value {
        let (body, media_type) = (manifest.to_string().into_bytes(), &manifest["mediaType"]);
        let descriptor =
            json!({ "mediaType": media_type, "digest": digest(&body), "size": body.len() });
        let mut put = Request { body, ..Request::new("PUT", &manifest_path(name)) };
        put.headers.insert("content-type".into(), media_type.as_str().unwrap().into());
        let reply = put.send(self.address);
        assert_eq!(reply.status, 201, "{}", String::from_utf8_lossy(&reply.body));
        descriptor
    }

    pub fn manifest(&self, name: &str) -> Value {
        let mut get = Request::new("GET", &manifest_path(name));
        get.headers.insert("accept".into(), format!("{MANIFEST}, {INDEX}"));
        serde_json::from_slice(&get.send(self.address).body).unwrap()
    }

    /// Where the registry keeps a blob or a manifest, which it serves unchecked.
    pub fn file_of(&self, digest: &str) -> PathBuf {
        let hex = digest.rsplit(':').next().unwrap();
        self.storage.join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }
}

fn manifest_path(name: &str) -> String {
    let (repository, version) = name.split_once(['@', ':']).unwrap();
    format!("/v2/{repository}/manifests/{version}")
}

/// Gives the address to this namespace.
fn own_address(address: &str) -> SocketAddr {
    let address: SocketAddr = address.parse().unwrap();
    ip("link set lo up");
    if !address.ip().is_loopback() {
        ip(&format!("address replace {} dev lo", address.ip()));
    }
    address
}

/// The user with a password, as basic authentication sends them.
pub fn encoded(password: &str) -> String {
    BASE64_STANDARD.encode(format!("user:{password}"))
}

/// An `auth.json`.
pub fn login(registry: impl ToString, password: &str) -> Value {
    json!({ "auths": { registry.to_string(): { "auth": encoded(password) } } })
}

/// `sha256:HEX`.
pub fn digest(bytes: &[u8]) -> String {
    use sha2::Digest;
    format!("sha256:{}", hex::encode(sha2::Sha256::digest(bytes)))
}

/// A new file, which goes with the test's `/run`.
pub fn temporary(contents: impl AsRef<[u8]>) -> PathBuf {
    static SERIAL: AtomicU32 = AtomicU32::new(0);
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    let path = PathBuf::from(format!("/run/registry/{serial}/file"));
    files::put(&path, contents);
    path
}

/// Runs a program whose arguments hold no spaces.
#[track_caller]
pub fn run(program: impl AsRef<Path>, arguments: &str) -> Outcome {
    let mut command = Command::new(program.as_ref());
    command
        .args(arguments.split_whitespace())
        .env("COSIGN_PASSWORD", "")
        .env("HOME", "/run/registry");
    Running::start(crate::command::without_network_settings(&mut command)).finish().succeeds()
}

/// Runs a program with `{}` as the path of its output, and returns that.
#[track_caller]
pub fn output_of(program: impl AsRef<Path>, arguments: &str) -> Vec<u8> {
    let file = temporary("");
    run(program, &arguments.replace("{}", &file.to_string_lossy()));
    fs::read(file).unwrap()
}
