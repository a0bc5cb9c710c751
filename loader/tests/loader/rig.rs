//! A bpffs of the test's own, and objects loaded into it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use bpfapp_loader::{ChainLoad, ChainMember, Error, Hook, Load, LoadedChain, MapLoad, ProgramLoad};
use bpfapp_object::{Kind, Loader, Object};
use libbpf_rs::{MapCore, MapFlags, MapHandle, MapType, Program};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, CpuSet, sched_getcpu, sched_setaffinity, unshare};
use nix::unistd::Pid;

pub const LOADERS: [Loader; 2] = [Loader::Aya, Loader::Libbpf];
pub const HOOKS: [Hook; 2] = [Hook::Xdp, Hook::Tc];
pub const BPFFS: &str = "/sys/fs/bpf";

pub struct Rig {
    directories: Cell<u32>,
}

impl Rig {
    /// Gives the calling thread a mount namespace, and keeps it on one processor so that per-CPU
    /// maps can be compared.
    pub fn new() -> Self {
        unshare(CloneFlags::CLONE_NEWNS).expect("these tests need root");
        let none = None::<&str>;
        mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
        mount(Some("bpf"), BPFFS, Some("bpf"), MsFlags::empty(), none).unwrap();
        let mut processor = CpuSet::new();
        processor.set(sched_getcpu().unwrap()).unwrap();
        sched_setaffinity(Pid::from_raw(0), &processor).unwrap();
        Self { directories: Cell::new(0) }
    }

    pub fn directory(&self) -> PathBuf {
        let number = self.directories.replace(self.directories.get() + 1);
        let path = Path::new(BPFFS).join(number.to_string());
        fs::create_dir(&path).unwrap();
        path
    }

    /// A request for the programs that `wanted` accepts, and all maps, by the object's own loader.
    pub fn application(&self, bytes: &[u8], wanted: impl Fn(&str) -> bool) -> Application {
        let (object, directory) = (Object::parse(bytes).unwrap(), self.directory());
        let programs = object.programs.iter().filter(|p| wanted(&p.name));
        let programs = programs.map(|program| ProgramLoad {
            tests_cgroup: false,
            proceed_on: None,
            name: program.name.clone(),
            function: None,
            pin: directory.join(format!("program-{}", program.name)),
            companion: matches!(program.kind, Kind::Xdp | Kind::Tc)
                .then(|| directory.join(format!("blueprint-{}", program.name))),
        });
        let maps = object.maps.iter().map(|map| {
            let pin = directory.join(map.name.replace('.', "-"));
            let max_entries = None;
            (map.name.clone(), MapLoad { pin, max_entries })
        });
        Application {
            request: Load {
                loader: object.loader,
                programs: programs.collect(),
                maps: maps.collect(),
                globals: Vec::new(),
            },
            bytes: bytes.to_vec(),
            object,
            directory,
        }
    }

    pub fn chain(&self, hook: Hook, members: Vec<ChainMember>) -> Result<Chain, Error> {
        let directory = self.directory();
        let request = ChainLoad { hook, members, directory: directory.clone() };
        let loaded = bpfapp_loader::load_chain(&request).inspect_err(|_| {
            assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
        })?;
        Ok(Chain {
            program: Program::fd_from_pinned_path(directory.join("program")).unwrap(),
            loaded,
            directory,
        })
    }
}

#[derive(Debug)]
pub struct Chain {
    pub program: OwnedFd,
    pub loaded: LoadedChain,
    pub directory: PathBuf,
}

pub struct Application {
    pub request: Load,
    pub bytes: Vec<u8>,
    pub object: Object,
    pub directory: PathBuf,
}

impl Application {
    pub fn by(mut self, loader: Loader) -> Self {
        self.request.loader = loader;
        self
    }

    pub fn try_load(&self) -> Result<(), Error> {
        bpfapp_loader::load(self.bytes.clone(), &self.request)
    }

    pub fn loaded(self) -> Self {
        let loader = self.request.loader;
        (self.try_load()).unwrap_or_else(|e| panic!("{loader:?}, {:?}: {e}", e.subject));
        self
    }

    pub fn set_global(&mut self, name: &str, bytes: &[u8]) {
        let global = self.object.global(name).unwrap();
        self.request.globals.push(bpfapp_loader::Patch {
            map: global.map.clone(),
            offset: global.offset,
            bytes: bytes.into(),
        });
    }

    pub fn program(&self, name: &str) -> OwnedFd {
        Program::fd_from_pinned_path(self.directory.join(format!("program-{name}"))).unwrap()
    }

    pub fn blueprint(&self, name: &str) -> u32 {
        let path = self.directory.join(format!("blueprint-{name}"));
        map_id(&MapHandle::from_pinned_path(path).unwrap())
    }

    pub fn map(&self, name: &str) -> MapHandle {
        MapHandle::from_pinned_path(&self.request.maps[name].pin).unwrap()
    }
}

pub fn map_id(map: &MapHandle) -> u32 {
    map.info().unwrap().info.id
}

/// The entries of a map, if it is of a kind that holds plain data.
pub fn contents(map: &MapHandle) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let value = |key: &[u8]| match map.map_type() {
        MapType::PercpuArray | MapType::PercpuHash => {
            Some(map.lookup_percpu(key, MapFlags::ANY).unwrap()?.concat())
        }
        MapType::Array | MapType::Hash | MapType::LpmTrie => {
            map.lookup(key, MapFlags::ANY).unwrap()
        }
        _ => None,
    };
    // xdp-filter has an array entry for every port, and the tests' packets use only the first few.
    let keys = map.keys().take(1100);
    keys.filter_map(|key| Some((key.clone(), value(&key)?))).collect()
}

/// An object under `target/ebpf`.
pub fn built(name: &str) -> Vec<u8> {
    let path = format!("{}/../target/ebpf/{name}.bpf.o", env!("CARGO_MANIFEST_DIR"));
    fs::read(&path).unwrap_or_else(|error| panic!("{path}: {error}; scripts/test builds it"))
}

pub fn fixture(name: &str) -> Vec<u8> {
    built(&format!("tests/loader/{name}"))
}

/// An object of Debian's xdp-tools.
pub fn xdp_tools(name: &str) -> Vec<u8> {
    let path = format!("/usr/lib/{}-linux-gnu/bpf/{name}.o", std::env::consts::ARCH);
    fs::read(&path).unwrap_or_else(|error| panic!("{path}: {error}; install xdp-tools"))
}
