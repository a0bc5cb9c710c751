//! An application's programs and maps, reached through their pins.

use std::{collections::BTreeMap, os::fd::AsFd, path::PathBuf};

use libbpf_rs::{MapCore, MapFlags, MapHandle, Program};

use crate::{Rig, files, sys};

/// The kernel's ids of all that an application has pinned, by the pins' names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ids {
    pub programs: BTreeMap<String, u32>,
    pub maps: BTreeMap<String, u32>,
}

impl Rig {
    /// A path in an application's bpffs directory.
    pub fn pin(&self, app: &str, relative: &str) -> PathBuf {
        self.path(&format!("sys/fs/bpf/bpfapp/apps/{app}/{relative}").replace('.', "%2e"))
    }

    /// Every pin and symlink in the daemon's part of bpffs, but for the mark of its format.
    pub fn pins(&self) -> Vec<String> {
        self.unmarked("sys/fs/bpf/bpfapp")
    }

    /// The same for the store.
    pub fn stored(&self) -> Vec<String> {
        self.unmarked("var/lib/bpfapp")
    }

    fn unmarked(&self, directory: &str) -> Vec<String> {
        files::list(self.path(directory)).into_iter().filter(|file| file != "format").collect()
    }

    #[track_caller]
    pub fn map(&self, app: &str, name: &str) -> Map {
        let pin = self.pin(app, &format!("maps/{name}"));
        match MapHandle::from_pinned_path(&pin) {
            Ok(map) => Map(map),
            Err(error) => panic!("{}: {error}", pin.display()),
        }
    }

    #[track_caller]
    pub fn program_id(&self, app: &str, name: &str) -> u32 {
        // A program that is loaded for one function has that function in its pin's name.
        let pins = std::fs::read_dir(self.pin(app, "programs")).into_iter().flatten().flatten();
        let for_function = pins.map(|pin| pin.path()).find(|pin| {
            pin.file_name().unwrap().to_string_lossy().starts_with(&format!("{name}+"))
        });
        let pin = for_function.unwrap_or_else(|| self.pin(app, &format!("programs/{name}")));
        match sys::open_pin(&pin) {
            Ok(program) => Program::id_from_fd(program.as_fd()).unwrap(),
            Err(error) => panic!("{}: {error}", pin.display()),
        }
    }

    #[track_caller]
    pub fn ids(&self, app: &str) -> Ids {
        let read = |folder, id: &dyn Fn(&str) -> u32| {
            let names = files::list(self.pin(app, folder));
            names.iter().map(|name| (name.clone(), id(name))).collect()
        };
        let ids = Ids {
            programs: read("programs", &|name| self.program_id(app, name)),
            maps: read("maps", &|name| self.map(app, name).id()),
        };
        assert!(!ids.programs.is_empty(), "{app} has no pinned program");
        ids
    }

    /// How many frames to a port a guard fixture has counted.
    #[track_caller]
    pub fn hits(&self, app: &str, port: u16) -> u64 {
        self.map(app, "hits").number(port.into())
    }

    /// How often a tracing fixture has fired, and the last value that it recorded.
    #[track_caller]
    pub fn events(&self, app: &str) -> (u64, u64) {
        let events = self.map(app, "events");
        (events.number(0), events.number(1))
    }
}

pub struct Map(pub MapHandle);

impl Map {
    pub fn id(&self) -> u32 {
        self.0.info().unwrap().info.id
    }

    pub fn max_entries(&self) -> u32 {
        self.0.max_entries()
    }

    pub fn value_size(&self) -> u32 {
        self.0.value_size()
    }

    pub fn keys(&self) -> Vec<Vec<u8>> {
        self.0.keys().collect()
    }

    /// An entry's value: one for each CPU in a per-CPU map, and none if it is absent.
    pub fn values(&self, key: &[u8]) -> Vec<Vec<u8>> {
        if self.0.map_type().is_percpu() {
            self.0.lookup_percpu(key, MapFlags::ANY).unwrap().unwrap_or_default()
        } else {
            Vec::from_iter(self.0.lookup(key, MapFlags::ANY).unwrap())
        }
    }

    /// The 64-bit number that an entry starts with, summed over CPUs; 0 if it is absent.
    pub fn number(&self, key: u32) -> u64 {
        let values = self.values(&key.to_ne_bytes());
        values.iter().map(|value| u64::from_ne_bytes(*value.first_chunk().unwrap())).sum()
    }

    /// Sets a 64-bit entry, on every CPU in a per-CPU map.
    pub fn set(&self, key: &[u8], number: u64) {
        let value = number.to_ne_bytes();
        if self.0.map_type().is_percpu() {
            let values = vec![value.to_vec(); libbpf_rs::num_possible_cpus().unwrap()];
            self.0.update_percpu(key, &values, MapFlags::ANY).unwrap();
        } else {
            self.0.update(key, &value, MapFlags::ANY).unwrap();
        }
    }
}
