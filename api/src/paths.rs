use std::{
    fmt::Write,
    path::{Path, PathBuf},
};

use crate::Name;

const RUNTIME_CONTROL: &str = "run/bpfapp/control.d";
const CONTROL: &str = "etc/bpfapp/control.d";
const KUBERNETES: &str = "etc/bpfapp/kubernetes.d";

/// The drop-in directories, strongest first.
const DROP_INS: [&str; 6] = [
    RUNTIME_CONTROL,
    CONTROL,
    "etc/bpfapp/apps.d",
    "run/bpfapp/apps.d",
    KUBERNETES,
    "usr/lib/bpfapp/apps.d",
];

/// Every path of one instance.
#[derive(Clone, Debug)]
pub struct Paths {
    root: PathBuf,
}

impl Paths {
    /// `root` is the value of `--root`, if it was given.
    pub fn new(root: Option<&Path>) -> std::io::Result<Self> {
        let root = std::path::absolute(root.unwrap_or(Path::new("/")))?;
        Ok(Self { root: root.components().collect() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether this is the machine's own instance and not one under `--root`.
    pub fn is_system(&self) -> bool {
        self.root == Path::new("/")
    }

    /// The drop-in directories, strongest first.
    pub fn drop_ins(&self) -> [PathBuf; 6] {
        DROP_INS.map(|directory| self.root.join(directory))
    }

    /// Where `apply` writes.
    pub fn control(&self, runtime: bool) -> PathBuf {
        self.root.join(if runtime { RUNTIME_CONTROL } else { CONTROL })
    }

    /// Where `bpfapp-sync` writes.
    pub fn kubernetes(&self) -> PathBuf {
        self.root.join(KUBERNETES)
    }

    pub fn settings(&self) -> PathBuf {
        self.root.join("etc/bpfapp/daemon.toml")
    }

    /// The registry credentials of this instance.
    pub fn auth_file(&self) -> PathBuf {
        self.root.join("etc/bpfapp/auth.json")
    }

    /// What a reboot empties.
    pub fn runtime(&self) -> PathBuf {
        self.root.join("run/bpfapp")
    }

    pub fn socket(&self) -> PathBuf {
        self.runtime().join("private")
    }

    pub fn store(&self) -> PathBuf {
        self.root.join("var/lib/bpfapp")
    }

    pub fn bpffs(&self) -> PathBuf {
        self.root.join("sys/fs/bpf")
    }

    /// Our directory in bpffs.
    pub fn pins(&self) -> PathBuf {
        self.bpffs().join("bpfapp")
    }

    /// The pins of the version that runs.
    pub fn pins_of(&self, name: &Name) -> PathBuf {
        self.pins().join("apps").join(pin_name(name))
    }
}

impl Name {
    /// This application's file in a drop-in directory.
    pub fn file_in(&self, directory: &Path) -> PathBuf {
        directory.join(format!("{self}.toml"))
    }

    /// This application's overrides in a drop-in directory.
    pub fn overrides_in(&self, directory: &Path) -> PathBuf {
        directory.join(format!("{self}.d"))
    }
}

/// bpffs allows no dot in a name, and an object may name its parts as it likes.
pub fn pin_name(name: &str) -> String {
    let mut escaped = String::with_capacity(name.len());
    for byte in name.bytes() {
        if byte.is_ascii_alphanumeric() || b"_-@".contains(&byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "%{byte:02x}");
        }
    }
    escaped
}
