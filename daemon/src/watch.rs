//! File events, by inotify. A watch belongs to an inode, so each owner states what it follows anew
//! whenever it looks at its files; that is what carries it across replaced directories and links.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ffi::OsString,
    fs, io,
    os::fd::{AsFd, BorrowedFd},
    path::{Component, Path, PathBuf},
};

use bpfapp_api::{Name, application_of, is_drop_in};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};
use parking_lot::Mutex;
use tracing::{field::display, warn};

const MAX_LINKS_FOLLOWED: usize = 40;

const EVENTS: AddWatchFlags = AddWatchFlags::IN_CLOSE_WRITE
    .union(AddWatchFlags::IN_MOVE)
    .union(AddWatchFlags::IN_CREATE)
    .union(AddWatchFlags::IN_DELETE)
    .union(AddWatchFlags::IN_DELETE_SELF)
    .union(AddWatchFlags::IN_MOVE_SELF)
    .union(AddWatchFlags::IN_ONLYDIR);

/// Who wants to know of a change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// The drop-in directories themselves.
    Directories,
    /// An application's drop-in and overrides.
    Files(Name),
    /// The binaries and namespaces that an application attaches to.
    Targets(Name),
    SystemBus,
}

/// One entry of a directory, or with `None` each drop-in in it.
type Entry = Option<OsString>;

/// No real entry has a slash in its name.
fn subdirectories(extension: &std::ffi::OsStr) -> Entry {
    Some(Path::new("/").join(extension).into())
}

/// The directory entries that decide what some paths lead to.
#[derive(Default)]
pub struct Routes(BTreeSet<(PathBuf, Entry)>);

impl Routes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds each symbolic link on the way to `path`, and the last entry that could be looked for.
    pub fn add_file(&mut self, path: &Path) {
        let mut ahead: Vec<OsString> = Vec::new();
        let push = |ahead: &mut Vec<OsString>, path: &Path| {
            let parts = path.components().rev().filter(|part| *part != Component::CurDir);
            ahead.extend(parts.map(|part| part.as_os_str().to_owned()));
        };
        push(&mut ahead, path);
        let (mut directory, mut links) = (PathBuf::new(), 0);
        while let Some(entry) = ahead.pop() {
            let next = directory.join(&entry);
            let kind = fs::symlink_metadata(&next).map(|metadata| metadata.file_type());
            if kind.is_ok_and(|kind| kind.is_dir()) && !ahead.is_empty() {
                directory = next;
                continue;
            }
            self.0.insert((directory.clone(), Some(entry)));
            links += 1;
            match fs::read_link(&next) {
                Ok(target) if links <= MAX_LINKS_FOLLOWED => push(&mut ahead, &target),
                _ => break,
            }
        }
    }

    /// Adds one entry of a directory that no symbolic link leads to.
    pub fn add_entry(&mut self, directory: &Path, name: &str) {
        self.0.insert((directory.into(), Some(name.into())));
    }

    /// Adds the way to `directory`, and the drop-ins in it.
    pub fn add_directory(&mut self, directory: &Path) {
        self.add_file(directory);
        self.0.insert((directory.into(), None));
    }

    /// Adds the directories in `directory` whose names have this extension, or with `""` all.
    pub fn add_subdirectories(&mut self, directory: &Path, extension: &str) {
        self.0.insert((directory.into(), subdirectories(extension.as_ref())));
    }
}

pub struct Watcher {
    inotify: Inotify,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    watches: HashMap<WatchDescriptor, Watch>,
    owners: HashMap<Owner, HashSet<(WatchDescriptor, Entry)>>,
}

#[derive(Default)]
struct Watch {
    directory: PathBuf,
    entries: HashMap<Entry, BTreeSet<Owner>>,
}

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        Ok(Self { inotify, table: Mutex::default() })
    }

    /// Replaces what `owner` follows. Returns whether that changed, in which case events may have
    /// come before their watch and the owner should look again.
    pub fn follow(&self, owner: &Owner, routes: Routes) -> bool {
        let mut table = self.table.lock();
        let mut followed = HashSet::new();
        // The kernel's own file systems send no events worth having, and /dev sends many.
        let silent =
            |directory: &Path| directory.starts_with("/proc") || directory == Path::new("/dev");
        for (directory, entry) in routes.0.into_iter().filter(|(directory, _)| !silent(directory)) {
            match self.inotify.add_watch(&directory, EVENTS) {
                Ok(descriptor) => {
                    let watch = table.watches.entry(descriptor).or_default();
                    watch.directory = directory;
                    watch.entries.entry(entry.clone()).or_default().insert(owner.clone());
                    followed.insert((descriptor, entry));
                }
                Err(nix::Error::ENOENT | nix::Error::ENOTDIR | nix::Error::ELOOP) => {}
                Err(error) => {
                    let bpfapp = match owner {
                        Owner::Files(name) | Owner::Targets(name) => Some(display(name)),
                        _ => None,
                    };
                    warn!(bpfapp, "cannot watch {}: {error}", directory.display());
                }
            }
        }
        let before = table.owners.remove(owner).unwrap_or_default();
        for (descriptor, entry) in before.difference(&followed) {
            let Some(watch) = table.watches.get_mut(descriptor) else {
                continue;
            };
            if watch
                .entries
                .get_mut(entry)
                .is_some_and(|owners| owners.remove(owner) && owners.is_empty())
            {
                watch.entries.remove(entry);
            }
            if watch.entries.is_empty() {
                table.watches.remove(descriptor);
                let _ = self.inotify.rm_watch(*descriptor);
            }
        }
        let changed = before != followed;
        if !followed.is_empty() {
            table.owners.insert(owner.clone(), followed);
        }
        changed
    }

    /// Tells `notify` of the owners that the queued events concern, before any other caller returns.
    pub fn drain(&self, notify: impl FnMut(Owner)) {
        let table = self.table.lock();
        let mut concerned = BTreeSet::new();
        while let Ok(events) = self.inotify.read_events() {
            events.into_iter().for_each(|event| table.route(event, &mut concerned));
        }
        concerned.into_iter().for_each(notify);
    }
}

impl Table {
    fn route(&self, event: InotifyEvent, concerned: &mut BTreeSet<Owner>) {
        if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
            return concerned.extend(self.owners.keys().cloned());
        }
        let Some(watch) = self.watches.get(&event.wd) else {
            return;
        };
        let Some(name) = event.name else {
            return concerned.extend(watch.entries.values().flatten().cloned());
        };
        // A file that was just made is read when its writer closes it.
        let unwritten = |file: fs::Metadata| file.is_file() && file.len() == 0;
        if event.mask.contains(AddWatchFlags::IN_CREATE)
            && fs::symlink_metadata(watch.directory.join(&name)).is_ok_and(unwritten)
        {
            return;
        }
        for owner in watch.entries.get(&None).into_iter().flatten() {
            match (owner, application_of(&name)) {
                (Owner::Directories, Some(name)) => drop(concerned.insert(Owner::Files(name))),
                _ if is_drop_in(&name) => drop(concerned.insert(owner.clone())),
                _ => {}
            }
        }
        if event.mask.contains(AddWatchFlags::IN_ISDIR) {
            let extensions = Path::new(&name).extension().into_iter().chain(["".as_ref()]);
            let owners = extensions.filter_map(|it| watch.entries.get(&subdirectories(it)));
            concerned.extend(owners.flatten().cloned());
        }
        concerned.extend(watch.entries.get(&Some(name)).into_iter().flatten().cloned());
    }
}

impl AsFd for Watcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}
