//! The settings on registries that were last valid. They outlive a restart: without them, a slip in
//! `daemon.toml` would lift the demand for signatures.

use std::sync::Arc;

use bpfapp_api::{Fault, Settings, registries::Registries};
use parking_lot::Mutex;
use tracing::warn;

use crate::{context::Context, store::Store};

#[derive(Default)]
pub struct Trust(Mutex<Option<Arc<Registries>>>);

impl Trust {
    pub fn set(&self, settings: &Settings, context: &Context) -> Result<(), Fault> {
        let (registries, store, file) =
            (&settings.registries, &context.store, &context.paths.settings());
        let before = self.get(store).ok().flatten().unwrap_or_default();
        for (_, rule) in
            registries.rules.iter().filter(|(prefix, rule)| before.rules.get(*prefix) != Some(rule))
        {
            let checked =
                context.workers.verify(None, rule.clone()).map_err(|it| rule.origin.fault(it))?;
            checked.map_err(|error| Fault::new(error.message))?;
        }
        for prefix in before.rules.keys().filter(|prefix| !registries.rules.contains_key(*prefix)) {
            // More likely a write that failed than a wish to load anything.
            if settings.is_blank {
                let remedy =
                    "to lift the rules on signatures, delete it or leave a # comment in it";
                return Err(Fault::in_file(file, format!("the file is empty\n  {remedy}")));
            }
            warn!("the rule on signatures for {prefix:?} is gone");
        }
        let mut present = self.0.lock();
        if let Err(fault) = store.set_registries(registries) {
            warn!("{fault}");
        }
        *present = Some(registries.clone());
        Ok(())
    }

    /// `None` if the settings have been invalid since the start, and said nothing of registries before.
    pub(super) fn get(&self, store: &Store) -> Result<Option<Arc<Registries>>, Fault> {
        let present = self.0.lock().clone();
        present.map_or_else(|| Ok(store.registries()?.map(Arc::new)), |it| Ok(Some(it)))
    }
}
