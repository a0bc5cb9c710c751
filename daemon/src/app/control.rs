//! The changes that are asked for over D-Bus, and of those `enable` and `disable`.

use std::path::{Path, PathBuf};

use bpfapp_api::{Fault, Fragment, Listing, bus::Error};

use super::{
    App,
    apply::unwritable,
    files::{Desired, read_fragment},
};
use crate::{
    disk,
    jobs::{Cause, Control},
};

/// Sorts after the overrides that people write.
const ENABLE_OVERRIDE: &str = "zz-enable.toml";

impl App {
    pub(super) fn control(&mut self, control: Control) -> Result<(), Error> {
        self.suspended |= matches!(control, Control::Unload);
        let unsettled = self.trouble.is_some() || self.to_adopt.is_some();
        let was_unread = self.desired.is_none();
        if !self.take_stock(Cause::default()) {
            return Err(Error::Failed(self.trouble.iter().map(Fault::to_string).collect()));
        }
        // An application that `apply` is about to create has nothing to settle.
        let is_new = self.current().is_none() && self.links.hooks_held() == 0;
        if unsettled && !(is_new && was_unread && matches!(control, Control::Apply(_))) {
            self.pass(Cause::TARGETS);
        }
        match control {
            Control::Apply(call) => self.apply(&call),
            Control::Confirm => self.confirm(),
            Control::Rollback => self.rollback(),
            Control::Remove => self.remove(),
            Control::Enable(enable) => self.enable(enable),
            Control::Unload => {
                self.pass(Cause::default());
                self.outcome_of_unloading()
            }
        }
    }

    pub(super) fn outcome_of_unloading(&self) -> Result<(), Error> {
        self.trouble
            .as_ref()
            .map_or(Ok(()), |fault| Err(Error::Failed(format!("{}: {fault}", self.name))))
    }

    fn enable(&mut self, enable: bool) -> Result<(), Error> {
        let (name, ours) = (self.name.clone(), self.override_file());
        let mut listing = self.listing()?;
        if listing.main.is_none() && self.current().is_none() {
            return Err(no_such_application(&name));
        }
        listing.overrides.retain(|file| *file != ours);
        let is_off = |desired: &Desired| matches!(desired, Desired::Off(_));
        let off_anyway = is_off(&Desired::of(&name, &listing, read_fragment));
        // Our override stands only where it changes something, or where it says no.
        let setting = Some(enable).filter(|_| !enable || off_anyway);

        listing.overrides.extend(setting.map(|_| ours.clone()));
        listing.overrides.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
        let read = |path: &Path| match path == ours {
            true => Fragment::parse(path, &format!("enable = {enable}")),
            false => read_fragment(path),
        };
        match Desired::of(&name, &listing, read) {
            Desired::Off(reason) if enable => {
                return Err(Error::Refused(format!("{name} is {reason}")));
            }
            desired if !enable && !is_off(&desired) => {
                return Err(Error::Refused(format!(
                    "{name} cannot be disabled: its drop-in cannot be found, or an override after \
                     {ENABLE_OVERRIDE} enables it or is broken"
                )));
            }
            _ => self.set_enable_override(setting).map_err(refused)?,
        }
        self.pass(Cause::FILES | Cause::RESUME);
        Ok(())
    }

    fn override_file(&self) -> PathBuf {
        self.name.overrides_in(&self.context.paths.control(false)).join(ENABLE_OVERRIDE)
    }

    pub(super) fn set_enable_override(&mut self, enable: Option<bool>) -> Result<(), Fault> {
        let file = self.override_file();
        if let Some(enable) = enable {
            return disk::write(&file, format!("enable = {enable}\n").as_bytes())
                .map_err(unwritable(&file));
        }
        self.files.forget(&file);
        disk::remove(&file).map_err(unwritable(&file))?;
        // It stays if it holds other overrides.
        let _ = std::fs::remove_dir(file.with_file_name(""));
        Ok(())
    }

    pub(super) fn listing(&self) -> Result<Listing, Error> {
        Listing::find(&self.context.paths, &self.name).map_err(refused)
    }
}

pub fn no_such_application(name: &str) -> Error {
    Error::NoSuchApplication(format!("no application {name:?}"))
}

pub fn refused(fault: Fault) -> Error {
    Error::Refused(fault.message)
}
