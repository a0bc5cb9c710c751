use std::{
    env, fs,
    io::Read,
    num::NonZeroU32,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use aya::programs::{
    ProbeKind, ProgramError, UProbe, UProbeError,
    links::FdLink,
    uprobe::{UProbeAttachLocation, UProbeScope},
};
use bpfapp_api::Uprobe;

use super::Refusal;
use crate::pins::entries;

const LIBRARY_DIRECTORIES: [&str; 5] =
    ["/usr/local/lib", "/usr/lib64", "/lib64", "/usr/lib", "/lib"];

/// A uprobe binds to an inode and to a process, not to their names.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    file: PathBuf,
    inode: (u64, u64),
    /// The process's id and start time.
    process: Option<(u32, u64)>,
}

impl Subject {
    pub fn find(uprobe: &Uprobe, mut follow: impl FnMut(&Path)) -> Result<Self, String> {
        let process =
            |pid| Ok::<_, String>((pid, start_time(pid).ok_or(format!("no process {pid}"))?));
        let process = uprobe.pid.map(process).transpose()?;
        let file = match uprobe.target.to_str().filter(|_| uprobe.target.is_relative()) {
            Some(name) => {
                locate(name, uprobe.pid).ok_or(format!("no library or command {name:?}"))?
            }
            None => uprobe.target.clone(),
        };
        follow(&file);
        let inode = inode(&file).ok_or_else(|| format!("no file {}", file.display()))?;
        Ok(Self { file, inode, process })
    }

    pub fn is_current(&self) -> bool {
        inode(&self.file) == Some(self.inode)
            && self.process.is_none_or(|(pid, started)| start_time(pid) == Some(started))
    }

    /// Names the probed instruction. Pins are named after this, so its form must not change.
    pub fn identify(&self, uprobe: &Uprobe) -> String {
        let ((device, inode), (pid, started)) = (self.inode, self.process.unwrap_or_default());
        let function = uprobe.function.as_deref().unwrap_or_default();
        format!("{device} {inode} {pid} {started} {} {function}", uprobe.offset)
    }
}

pub fn attach(
    program: &Path,
    side: ProbeKind,
    uprobe: &Uprobe,
    subject: &Subject,
) -> Result<FdLink, Refusal> {
    if !Path::new("/sys/bus/event_source/devices/uprobe").exists() {
        let message = "this kernel has no uprobes\n  it needs CONFIG_UPROBE_EVENTS";
        return Err(Refusal::NoTarget(message.into()));
    }
    let location = match &uprobe.function {
        Some(function) => UProbeAttachLocation::SymbolOffset(function, uprobe.offset),
        None => UProbeAttachLocation::AbsoluteOffset(uprobe.offset),
    };
    let scope = (uprobe.pid.and_then(NonZeroU32::new))
        .map_or(UProbeScope::AllProcesses, UProbeScope::OneProcess);
    let mut program = UProbe::from_pin(program, side)?;
    let link = program.attach(location, &subject.file, scope).map_err(|error| match error {
        ProgramError::UProbeError(UProbeError::SymbolError { symbol, error }) => {
            Refusal::NoTarget(format!(
                "no function {symbol:?} in {}: {error}\n  correct the name, or give an offset",
                subject.file.display()
            ))
        }
        _ => error.into(),
    })?;
    Ok(program.take_link(link)?.try_into()?)
}

fn inode(file: &Path) -> Option<(u64, u64)> {
    fs::metadata(file).ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()))
}

fn start_time(pid: u32) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The command's name comes before, in brackets, and may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(18)?.parse().ok()
}

/// Finds a library or command by its bare name, with no `ld.so.cache`, which NixOS lacks: among
/// what the process has mapped, then beside our own libraries, in the usual places, and on `PATH`.
fn locate(name: &str, pid: Option<u32>) -> Option<PathBuf> {
    let is_named = |file: &PathBuf| {
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        let rest = file_name.strip_prefix(name);
        // `libc.so` is a linker script.
        rest.is_some_and(|rest| {
            rest.is_empty()
                || rest.starts_with(".so")
                || name.contains(".so") && rest.starts_with('.')
        }) && is_elf(file)
    };
    if let Some(mapped) =
        pid.and_then(|pid| mapped_files(&pid.to_string()).into_iter().find(is_named))
    {
        return Some(mapped);
    }
    let own_libraries =
        mapped_files("self").into_iter().filter(|file| file.to_string_lossy().contains(".so"));
    let mut directories: Vec<_> = own_libraries.map(|library| library.with_file_name("")).collect();
    directories.dedup();
    directories.extend(LIBRARY_DIRECTORIES.map(PathBuf::from));
    let library = directories.iter().find_map(|directory| {
        // The shortest versioned name is the link that follows upgrades.
        let files = entries(directory).into_iter().map(|entry| directory.join(entry));
        files
            .filter(is_named)
            .min_by_key(|file| (file.extension() == Some("so".as_ref()), file.as_os_str().len()))
    });
    let commands = env::var_os("PATH").unwrap_or_default();
    library.or_else(|| {
        env::split_paths(&commands).map(|directory| directory.join(name)).find(is_named)
    })
}

fn mapped_files(process: &str) -> Vec<PathBuf> {
    let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    maps.lines().filter_map(|line| Some(line[line.find('/')?..].into())).collect()
}

fn is_elf(file: &Path) -> bool {
    let mut magic = [0; 4];
    file.is_file()
        && fs::File::open(file).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"\x7fELF"
}
