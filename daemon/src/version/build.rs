//! Building a version in its staging directory, beside the one that runs.

use std::{cell::LazyCell, collections::BTreeMap, fs, io, path::PathBuf};

use bpfapp_api::{Bytecode, Fault};
use bpfapp_loader::{Cause, Error, Load, MapLoad, Patch, ProgramLoad, Subject};
use bpfapp_object::{Kind, Map, Role};

use super::{
    Instance, Version,
    globals::copy_variables,
    plan::{Batch, Fate, Old, Plan, Shared, plan},
    retire,
    sharing::{Held, held_maps},
};
use crate::{
    context::Context,
    maps::{Declared, TypedMap},
    pins,
    store::{Candidate, Record, Store},
    worker::Workers,
};

/// A version that has been planned, and not yet loaded.
pub struct Build<'a> {
    record: &'a Record,
    bytecode: &'a Bytecode,
    old: Option<&'a Version>,
    /// The old version's object, if it is another and the store has it.
    old_bytecode: Option<Bytecode>,
    held: BTreeMap<String, Held>,
    plan: Plan,
    /// It goes back to an earlier version, so changed maps keep what fits and are no reason to refuse.
    reverting: bool,
}

impl<'a> Build<'a> {
    pub fn plan(
        candidate: &'a Candidate,
        old: Option<&'a Version>,
        reverting: bool,
        context: &Context,
    ) -> Result<Self, Fault> {
        let (record, bytecode, store) = (&candidate.record, &*candidate.bytecode, &context.store);
        let other = old.map(|old| old.application().bytecode).filter(|old| *old != bytecode.digest);
        let old_bytecode = other
            .filter(|digest| store.has_object(*digest))
            .map(|digest| store.bytecode(digest))
            .transpose()?;
        let held = held_maps(&record.application, old, context)?;
        let mut shared = BTreeMap::new();
        for map in &bytecode.object.maps {
            let Some(held) = held.get(&map.name) else { continue };
            let differences = held.differences(&bytecode.object, map, context)?;
            shared.insert(
                map.name.clone(),
                Shared { holder: &held.holder, map: held.facts, differences },
            );
        }
        let before = before(old, bytecode, old_bytecode.as_ref());
        let plan = plan(&record.application, &bytecode.object, before, &shared, reverting)?;
        Ok(Self { record, bytecode, old, old_bytecode, held, plan, reverting })
    }

    pub fn fate(&self, map: &str) -> Option<Fate> {
        self.plan.maps.get(map).copied()
    }

    pub fn loads(&self, program: &str) -> bool {
        self.plan.loads.iter().flat_map(|batch| &batch.instances).any(|one| one.program == program)
    }

    pub fn loads_programs(&self) -> bool {
        !self.plan.loads.is_empty()
    }

    /// Loads and verifies everything. Nothing that runs is touched, and a failure leaves nothing.
    /// `save` writes what the version needs to disk, while a worker is loading.
    pub fn stage(
        &self,
        directory: PathBuf,
        store: &Store,
        workers: &Workers,
        save: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<Version, Fault> {
        let mut version = Version {
            directory,
            generation: self.old.map_or(0, |old| old.generation) + 1,
            record: self.record.clone(),
            certain: true,
            maps: Default::default(),
            programs: Default::default(),
            inodes: Default::default(),
        };
        match self.fill(&mut version, store, workers, save) {
            Ok(()) => Ok(version),
            Err(fault) => {
                let _ = retire(&version.directory);
                Err(fault)
            }
        }
    }

    fn fill(
        &self,
        version: &mut Version,
        store: &Store,
        workers: &Workers,
        save: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let origin = &self.record.application.bytecode_origin;
        let unpinnable =
            |error| origin.fault(format!("cannot pin the application: {error}")).transient();
        self.carry_over_pins(version).map_err(unpinnable)?;
        self.load(version, workers, save)?;
        version.read_own_pins().and_then(|()| version.pin_spares()).map_err(unpinnable)?;
        if let Some(old) = before(self.old, self.bytecode, self.old_bytecode.as_ref()) {
            self.carry_over_contents(version, old, store)?;
        }
        // A map that is kept or taken is in use, so its entries change with the switch.
        for (name, fate) in &self.plan.maps {
            let digest = |version: &Version| version.application().entries_digest(name);
            match fate {
                Fate::Keep | Fate::Take => {}
                Fate::Copy if self.old.and_then(digest) == digest(version) => {
                    version.with_entries(name, store, Declared::restore_missing)?;
                }
                Fate::New | Fate::Copy => version.with_entries(name, store, Declared::fill)?,
            }
        }
        version.seal(store).map_err(unpinnable)
    }

    fn load(
        &self,
        version: &Version,
        workers: &Workers,
        save: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let saved = LazyCell::new(save);
        for batch in &self.plan.loads {
            let save = || _ = LazyCell::force(&saved);
            let loaded = workers.load(self.request(version, batch), &self.bytecode.bytes, save);
            saved.clone()?;
            match loaded {
                Err(error) if batch.optional && error.cause == Cause::NoTarget => {}
                loaded => loaded.map_err(|error| self.blame(&error))?,
            }
        }
        saved.clone()
    }

    /// What is kept has a pin in both versions, so that either can be removed whole.
    fn carry_over_pins(&self, version: &Version) -> io::Result<()> {
        retire(&version.directory)?;
        pins::make_directory(&version.directory)?;
        for part in ["maps", "programs", super::COMPANIONS] {
            fs::create_dir(version.directory.join(part))?;
        }
        for (name, _) in self.plan.maps.iter().filter(|(_, fate)| **fate == Fate::Take) {
            bpf::pin(&self.held[name].map, &version.map_pin(name))?;
        }
        let Some(old) = self.old else { return Ok(()) };
        for (name, _) in self.plan.maps.iter().filter(|(_, fate)| **fate == Fate::Keep) {
            fs::hard_link(old.map_pin(name), version.map_pin(name))?;
        }
        for instance in &self.plan.kept_programs {
            fs::hard_link(old.program_pin(instance), version.program_pin(instance))?;
            if old.programs[instance].companion.is_some() {
                fs::hard_link(old.companion_pin(instance), version.companion_pin(instance))?;
            }
        }
        Ok(())
    }

    fn request(&self, version: &Version, batch: &Batch) -> Load {
        let application = &self.record.application;
        let program = |instance: &Instance| ProgramLoad {
            name: instance.program.clone(),
            function: instance.function.clone(),
            tests_cgroup: instance.tests_cgroup,
            proceed_on: self.verdicts_of(instance),
            pin: version.program_pin(instance),
            companion: super::has_companion(&application.programs[&instance.program].kind)
                .then(|| version.companion_pin(instance)),
        };
        let maps = application.maps.iter().map(|(name, options)| {
            (name.clone(), MapLoad { pin: version.map_pin(name), max_entries: options.max_entries })
        });
        let globals = application.globals.values().cloned();
        Load {
            loader: self.bytecode.object.loader,
            programs: batch.instances.iter().map(program).collect(),
            maps: maps.collect(),
            globals: globals
                .map(|g| Patch { map: g.map, offset: g.offset, bytes: g.bytes })
                .collect(),
        }
    }

    /// What the first link of a TC program proceeds on. One that a tail call may reach has to return
    /// its verdicts as they are.
    fn verdicts_of(&self, instance: &Instance) -> Option<Vec<i32>> {
        let program = &self.record.application.programs[&instance.program];
        let is_program_array = |map: &Map| map.map_type == libbpf_sys::BPF_MAP_TYPE_PROG_ARRAY;
        if program.kind != Kind::Tc || self.bytecode.object.maps.iter().any(is_program_array) {
            return None;
        }
        Some(program.links.first()?.target.network()?.proceed_on)
    }

    fn blame(&self, error: &Error) -> Fault {
        let application = &self.record.application;
        let (origin, object) = (&application.bytecode_origin, self.bytecode.file_name());
        let (origin, subject) = match &error.subject {
            Subject::Program(name) => (
                application.programs.get(name).map_or(origin, |program| &program.origin),
                format!("program {name} of {object}"),
            ),
            Subject::Map(name) => (origin, format!("map {name} of {object}")),
            Subject::Object | Subject::Member(_) => (origin, object.into()),
        };
        origin
            .fault(format!("cannot load {subject}: {error}"))
            .transient_if(error.cause == Cause::Transient)
    }

    fn carry_over_contents(
        &self,
        version: &Version,
        old: Old<'_>,
        store: &Store,
    ) -> Result<(), Fault> {
        let object = &self.bytecode.object;
        for map in &object.maps {
            let Some(pinned) = version.maps.get(&map.name) else {
                continue;
            };
            // Entries whose declaration has changed are written anew.
            let digest = |version: &Version| version.application().entries_digest(&map.name);
            let outdated = old
                .version
                .entries_of(&map.name)
                .filter(|_| digest(old.version) != digest(version));
            let copy_entries = || {
                let outdated = outdated.and_then(|entries| store.declared(entries).ok());
                let unknown = || io::Error::other("the old object is no longer in the store");
                let old_object = old.object.ok_or_else(unknown)?;
                let old_map = old_object.map(&map.name).ok_or_else(unknown)?;
                let from = TypedMap::open(old.version.maps[&map.name].id, old_object, old_map)?;
                TypedMap::open(pinned.id, object, map)?
                    .copy_from(&from, &outdated.as_ref().map(Declared::keys).unwrap_or_default())
            };
            match (self.plan.maps[&map.name], map.role) {
                (Fate::Copy, _) if self.reverting => copy_entries().or(Ok(())),
                (Fate::Copy, _) => copy_entries(),
                (Fate::New, Role::Data) => copy_variables(version, object, &map.name, old),
                _ => Ok(()),
            }
            .map_err(|error| {
                let remedy = "on_change = \"recreate\" starts it empty";
                let message = format!("cannot copy map {}: {error}\n  {remedy}", map.name);
                self.record.application.bytecode_origin.fault(message)
            })?;
        }
        Ok(())
    }
}

fn before<'a>(
    old: Option<&'a Version>,
    new: &'a Bytecode,
    stored: Option<&'a Bytecode>,
) -> Option<Old<'a>> {
    let version = old?;
    let same = Some(new).filter(|new| new.digest == version.application().bytecode);
    Some(Old { version, object: same.or(stored).map(|bytecode| &bytecode.object) })
}
