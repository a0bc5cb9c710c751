//! An application's files over time. An editor or a deployment tool takes a file away for a moment
//! when it saves, so absence only counts once it has lasted.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use bpfapp_api::{Definition, Fault, Fragment, Listing, Name};

use crate::{
    context::Context,
    disk::exclude_writers,
    watch::{Owner, Routes},
};

const GRACE: Duration = Duration::from_secs(2);

/// What the files say.
pub enum Desired {
    Gone,
    /// Masked, disabled or skipped, and by what.
    Off(String),
    Broken(Fault),
    Defined(Arc<Definition>),
    /// What runs, so the definition need not be kept.
    Met,
}

impl Desired {
    pub fn of(
        name: &Name,
        listing: &Listing,
        read: impl Fn(&Path) -> Result<Fragment, Fault>,
    ) -> Self {
        let Some(main) = &listing.main else {
            return Self::Gone;
        };
        if listing.is_masked() {
            return Self::Off(format!("masked by {}", main.display()));
        }
        let fragments = Definition::fragments(listing, read);
        match Definition::disabled_by(&fragments) {
            Some(origin) => Self::Off(format!("disabled by {origin}")),
            None => Definition::merge(name, fragments)
                .map(Arc::new)
                .map_or_else(Self::Broken, Self::Defined),
        }
    }
}

pub fn read_fragment(path: &Path) -> Result<Fragment, Fault> {
    Fragment::read(path, exclude_writers)
}

#[derive(Default)]
pub struct Files {
    pub listing: Listing,
    /// The files that its maps take their entries from.
    entries_files: Vec<PathBuf>,
    /// The files that the application was last made of, each with the time since when it is absent.
    known: BTreeMap<PathBuf, Option<Instant>>,
}

impl Files {
    pub fn made_of(files: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { known: files.into_iter().map(|file| (file, None)).collect(), ..Self::default() }
    }

    /// We have removed this file ourselves, so it is not coming back.
    pub fn forget(&mut self, file: &Path) {
        self.known.remove(file);
    }

    /// When an absent file will count as deleted.
    pub fn due(&self) -> Option<Instant> {
        self.known.values().flatten().max().map(|since| *since + GRACE)
    }

    /// `None` while a file may only be on its way back; never with `at_once`.
    pub fn read(&mut self, name: &Name, context: &Context, at_once: bool) -> Option<Desired> {
        // Files that change while they are read may give a mix that was never on disk.
        for _ in 0..10 {
            let listing = list_and_follow(name, &self.entries_files, context);
            let absent =
                |file: &PathBuf| listing.as_ref().is_ok_and(|l| l.files().all(|f| f != file));
            let now = Instant::now();
            for (file, since) in &mut self.known {
                *since = absent(file).then(|| since.unwrap_or(now));
            }
            if !at_once && self.due().is_some_and(|due| due > now) {
                return None;
            }
            self.known.values_mut().for_each(|since| *since = None);
            let listing = match listing {
                Ok(listing) => listing,
                Err(fault) => return Some(Desired::Broken(fault)),
            };
            let absent =
                self.known.keys().filter(|file| listing.files().all(|listed| listed != *file));
            if let Some(fault) =
                { absent }.find_map(|file| listing.doubt_about(&context.paths, file))
            {
                return Some(Desired::Broken(fault));
            }
            let mut desired = Desired::of(name, &listing, read_fragment);
            if let Desired::Defined(definition) = &desired {
                self.entries_files = definition.entries_files();
                if let Ok(None) = definition.source(&context.kernel) {
                    desired = Desired::Off(format!("skipped on kernel {}", context.kernel));
                }
            }
            if (matches!(desired, Desired::Gone) && self.known.is_empty())
                || list_and_follow(name, &self.entries_files, context)
                    .is_ok_and(|again| again == listing)
            {
                self.accept(listing);
                return Some(desired);
            }
        }
        Some(Desired::Broken(Fault::new(format!("the files of {name} keep changing")).transient()))
    }

    pub fn accept(&mut self, listing: Listing) {
        let files = listing.files().filter(|_| listing.main.is_some());
        self.known = files.map(|file| (file.clone(), None)).collect();
        self.listing = listing;
    }
}

/// The drop-in directories are watched for all; an application adds its overrides and its links.
fn list_and_follow(
    name: &Name,
    entries_files: &[PathBuf],
    context: &Context,
) -> Result<Listing, Fault> {
    let mut listing = Listing::find(&context.paths, name);
    let mut routes = Routes::default();
    if context.settings().watch {
        // One that cannot be read fails the listing, and must be followed all the more.
        let overrides = match &listing {
            Ok(listing) => listing.override_directories.clone(),
            Err(_) => {
                context.paths.drop_ins().map(|directory| name.overrides_in(&directory)).into()
            }
        };
        overrides.iter().for_each(|directory| routes.add_directory(directory));
        let links = listing.iter().flat_map(Listing::files).filter(|file| file.is_symlink());
        links.chain(entries_files).for_each(|link| routes.add_file(link));
    }
    if context.watcher.follow(&Owner::Files(name.clone()), routes) {
        listing = list_and_follow(name, entries_files, context);
    }
    listing
}
