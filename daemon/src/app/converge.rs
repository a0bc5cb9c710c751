//! Which version should run: the declared one, the last good one, or none.

use std::{collections::BTreeSet, io, sync::Arc};

use bpfapp_api::{Bytecode, Fault, Place};

use super::{
    App,
    files::{Desired, Files},
    pulling::{Obtained, Request},
};
use crate::{
    context::Context,
    disk::exclude_writers,
    hooks::Member,
    images,
    jobs::Cause,
    store::{Candidate, RefusedLink},
    version::{Version, retire, retire_unless_running, sharing},
};

impl App {
    /// Takes over what an earlier daemon left.
    pub(super) fn adopt(&mut self, members: &[Member], cause: Cause) -> io::Result<()> {
        let Context { pins, store, paths, .. } = &*self.context.clone();
        let staging = pins.staging(&self.name);
        // The hooks of a first version that was never committed are not the remains of another.
        let members = if Version::generation_in(&staging).is_some() { &[] } else { members };
        let current = Version::adopt(&self.name, pins.current(&self.name), store, members)?;
        let is_newer =
            Version::generation_in(&staging) > Some(current.as_ref().map_or(0, |v| v.generation));
        let staged =
            if is_newer { Version::adopt(&self.name, staging.clone(), store, &[])? } else { None };

        // Files under /run have rightly gone if nothing runs: the machine has been restarted.
        let record = current.as_ref().map(|version| version.record.clone());
        let files = record.or_else(|| store.last_good(&self.name).ok());
        let files = files.iter().flat_map(|record| record.application.files.clone());
        self.files = Files::made_of(
            files.filter(|file| current.is_some() || !file.starts_with(paths.runtime())),
        );
        let mut report = self.report();
        (report.loading, report.unchecked) = (true, true);
        report.version = current.map(Arc::new);
        drop(report);
        self.to_adopt = None;
        self.read_trial();
        self.refused_link = store.refused_link(&self.name);

        // Some hooks may run the staged version already, so it is finished if it can be.
        match staged.filter(Version::is_whole) {
            Some(staged) => self.resume_switch(&staged, cause),
            None if is_newer => self.relink(cause),
            None => {}
        }
        self.finish_interrupted_apply();
        Ok(())
    }

    /// Tries the declared version, even if it has failed before.
    pub(super) fn converge_on_files(&mut self, cause: Cause) {
        if !self.is_wanted() {
            return self.unload();
        }
        // A change that was refused before a reboot is refused after it.
        let has_fallback =
            self.current().is_none() && self.context.store.last_good(&self.name).is_ok();
        self.refusal = self.install_declared(has_fallback, cause).err();
        let refused = self.refusal.is_some();
        self.fall_back(cause);
        // What fails under the last good version too is no reason to refuse the declared one.
        let no_better = self.current().is_none() || self.report().failed_links().next().is_some();
        if has_fallback && refused && no_better {
            self.refusal = self.install_declared(false, cause).err();
        }
    }

    /// The version that the files declare, if it can be had now. Then, why a pull has yet to confirm
    /// or to bring it.
    pub(super) fn declared(
        &mut self,
        cause: Cause,
    ) -> (Result<Option<Candidate>, Fault>, Option<Fault>) {
        let chosen = match &self.desired {
            Some(Desired::Defined(definition)) => (definition.source(&self.context.kernel))
                .map(|source| source.map(|source| (definition.clone(), source))),
            Some(Desired::Broken(fault)) => Err(fault.clone()),
            _ => Ok(None),
        };
        let (definition, source) = match chosen {
            Ok(Some(chosen)) => chosen,
            Ok(None) => return (Ok(None), None),
            Err(fault) => {
                self.report().desired_bytecode = None;
                return (Err(fault), None);
            }
        };
        self.report().desired_image = source.image().map(|image| image.reference.clone());
        let (bytecode, pending) = match &source.place {
            Place::Image(image) => {
                let request = Request::new(image, source.sha256, &definition, &self.context);
                let Obtained { bytecode, pending } = self.obtain_image(&request, cause);
                (Ok(bytecode), pending.map(|fault| fault.at(&source.origin)))
            }
            Place::File(path) => {
                self.pull = None;
                (Bytecode::read(&source, path, exclude_writers).map(Some), None)
            }
        };
        let known = bytecode.as_ref().ok().and_then(Option::as_ref).filter(|_| pending.is_none());
        self.report().desired_bytecode = known.map(|bytecode| bytecode.digest);
        let bind = |bytecode: Bytecode| Candidate::bind(&definition, &source, bytecode.into());
        (bytecode.and_then(|bytecode| bytecode.map(bind).transpose()), pending)
    }

    fn install_declared(&mut self, strict: bool, cause: Cause) -> Result<(), Fault> {
        let (declared, pending) = self.declared(cause);
        let installed = declared.and_then(|candidate| {
            candidate.map(|it| self.install_candidate(&it, strict, cause)).transpose()
        });
        self.is_unconfirmed = pending.is_some() && matches!(installed, Ok(Some(())));
        pending.map_or(installed.map(drop), Err)
    }

    /// With `strict`, a version other than the last good one must attach everywhere.
    fn install_candidate(
        &mut self,
        candidate: &Candidate,
        strict: bool,
        cause: Cause,
    ) -> Result<(), Fault> {
        let is_last_good = || {
            self.context
                .store
                .last_good(&self.name)
                .is_ok_and(|good| good.digest == candidate.record.digest)
        };
        self.links.refused_by = None;
        let installed = self.install(candidate, strict && !is_last_good(), cause);
        // One failure may only mean that the target has just gone.
        let is_lasting = |fault: &Fault| !fault.is_transient || cause.has(Cause::TIMER);
        if let Some(link) = self.links.refused_by.take()
            && installed.as_ref().is_err_and(is_lasting)
        {
            let refused = RefusedLink { record: candidate.record.digest, link };
            // Without it, the version is merely tried at the next start as if it were new.
            let _ = self.context.store.set_refused_link(&self.name, &refused);
        }
        installed
    }

    /// Loads the last good version if no whole one runs.
    pub(super) fn fall_back(&mut self, cause: Cause) {
        let store = &self.context.store;
        let record = match self.current() {
            Some(version)
                if version.is_whole() && !sharing::is_outdated(&version, &self.context) =>
            {
                return;
            }
            Some(version) if version.certain => Some(version.record.clone()),
            _ => store.last_good(&self.name).ok(),
        };
        let Some(record) = record else { return };
        if let Err(fault) = images::revive(&self.context, record)
            .and_then(|candidate| self.install(&candidate, false, cause))
        {
            // The declared version may still be had from its own files.
            self.refusal.get_or_insert(fault.clone().transient_if(!fault.is_awaited));
            self.trouble = Some(fault).filter(|fault| fault.is_transient);
        }
    }

    pub(super) fn unload(&mut self) {
        let Context { pins, store, units, .. } = &*self.context.clone();
        (self.refusal, self.pull) = (None, None);
        // The units that depend on it go first.
        let stopped = if self.current().is_some() { units.stop(&self.name) } else { Ok(()) };
        let unloaded = stopped.and_then(|()| {
            self.report().switching = true;
            self.links.release_all()?;
            (retire(&pins.current(&self.name))
                .and_then(|()| retire_unless_running(&self.name, pins, &BTreeSet::new())))
            .map_err(|error| Fault::new(format!("cannot unload: {error}")).transient())?;
            (*self.report(), self.to_undo) = Default::default();
            match self.desired {
                Some(Desired::Gone) => store.forget(&self.name),
                // With a last good version, a broken file would switch it on again.
                Some(Desired::Off(_)) => store.set_aside(&self.name),
                _ => Ok(()),
            }
        });
        self.trouble = unloaded.err();
    }
}
