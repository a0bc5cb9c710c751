//! The command line. The help, the man pages and the completions all come from here.

use std::{path::PathBuf, time::Duration};

use bpfapp_api::Name;
use clap::{Parser, Subcommand, ValueHint};

const EXIT_STATUS: &str = "Exit status: 0 on success; 1 if an application is failed or degraded, \
    or the call is refused; 2 on wrong usage.";

/// Inspect and change the eBPF applications that bpfappd runs
#[derive(Parser)]
#[command(name = "bpfappctl", version, after_help = EXIT_STATUS)]
pub struct Cli {
    /// Use the instance whose files are under DIR
    #[arg(long, global = true, env = "BPFAPP_ROOT", hide_env_values = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub root: Option<PathBuf>,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show all applications as a table, or one in detail
    Status {
        /// The application to show in detail
        app: Option<Name>,
        /// Print JSON: a list, or with APP one element of it
        #[arg(long)]
        json: bool,
    },
    /// Apply all that is on disk, and return once each application runs or has failed
    Reload {
        /// Allow a change that leaves a hook empty for a moment
        #[arg(long)]
        force: bool,
    },
    /// Return once applications are enforced, even if the daemon has yet to start
    Wait {
        /// The applications to wait for [default: all that are not disabled]
        #[arg(value_name = "APP")]
        apps: Vec<Name>,
        /// Give up after this long, saying why [default: never]
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<Duration>,
        /// Give up as soon as one is failed, degraded, disabled or unknown, and not enforced
        #[arg(long)]
        fail_fast: bool,
    },
    /// Run a drop-in, and keep it and a copy of its object
    Apply {
        /// NAME.toml, where NAME names the application
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// Keep it only until the next boot
        #[arg(long)]
        runtime: bool,
        /// Allow a change that leaves a hook empty for a moment
        #[arg(long)]
        force: bool,
        /// Revert the change unless `confirm` comes within this time, such as 60s or 5min
        #[arg(long, value_name = "TIME", value_parser = seconds)]
        confirm: Option<Duration>,
    },
    /// Keep a change that was applied with --confirm
    Confirm {
        /// The application's name
        app: Name,
    },
    /// Go back to the version before, whichever directory declares it
    Rollback {
        /// The application's name
        app: Name,
    },
    /// Undo `apply` or `rollback`
    Remove {
        /// The application's name
        app: Name,
    },
    /// Switch an application on, whichever directory declares it
    Enable {
        /// The application's name
        app: Name,
    },
    /// Unload an application and drop its maps, whichever directory declares it
    Disable {
        /// The application's name
        app: Name,
    },
    /// Detach and unload everything, until the next reload or start; works with no daemon too
    Unload {
        /// Every application; for one, use `disable`
        #[arg(long, required = true)]
        all: bool,
    },
    /// Return once programs are on a new interface or a starting unit; for udev and ExecStartPre=
    #[command(group = clap::ArgGroup::new("target").required(true))]
    Settle {
        /// The interface's index
        #[arg(long, group = "target", conflicts_with = "apps")]
        ifindex: Option<u32>,
        /// The unit's full name; fail unless each APP is attached to it
        #[arg(long, group = "target", requires = "apps")]
        unit: Option<String>,
        /// The applications that have links to the unit
        #[arg(value_name = "APP")]
        apps: Vec<Name>,
    },
    /// Validate drop-ins against their objects, without root or the daemon
    Check(Check),
    /// Print an application's merged drop-in, with the source of each value
    Cat {
        /// The application's name
        app: Name,
    },
    /// Print a starter drop-in for an object
    Init {
        /// An eBPF object file, such as firewall.bpf.o
        #[arg(value_hint = ValueHint::FilePath)]
        object: PathBuf,
    },
    /// Work with an application's maps
    #[command(subcommand)]
    Map(MapCommand),
    /// Push objects to a registry, and look at images there
    #[command(subcommand)]
    Image(ImageCommand),
    /// Print the records of a ring or perf buffer as they come
    Events(Events),
    /// Show how often each program runs and how long it takes
    Top(Top),
    /// Say what `apply` would do, and which maps it would keep
    Plan {
        /// NAME.toml, where NAME names the application
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Say what this kernel supports, and which other programs are on our hooks
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the JSON schema of drop-ins, for editors
    Schema,
    /// Print the completion script for a shell
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a directory
    Man {
        /// Made if it does not exist
        #[arg(value_hint = ValueHint::DirPath)]
        dir: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Check {
    /// NAME.toml; the overrides in NAME.d beside it are merged in [default with --kernel: all that are installed]
    #[arg(required_unless_present = "kernel", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Choose objects as on the kernel whose `uname -r` this is
    #[arg(long, value_name = "RELEASE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub kernel: Option<String>,
    /// Pull no image, and check only what needs none
    #[arg(long)]
    pub offline: bool,
}

#[derive(Subcommand)]
pub enum ImageCommand {
    /// Make an image of an object, push it, and print its name with its digest
    Push {
        /// An object file, or ARCH=FILE for each of several architectures, such as arm64=a.bpf.o
        #[arg(required = true, value_name = "OBJECT", value_hint = ValueHint::FilePath)]
        objects: Vec<String>,
        #[command(flatten)]
        target: Target,
    },
    /// Show an image's digest, signer, programs and maps
    Inspect {
        #[command(flatten)]
        target: Target,
        /// The architecture to take from an index [default: this machine's]
        #[arg(long)]
        arch: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// REGISTRY/NAME[:TAG]
    pub image: String,
    /// Take the login from this auth.json, and from no other
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub auth_file: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum MapCommand {
    /// Print a map's entries, decoded by their types
    Dump {
        /// The application's name
        app: Name,
        /// The map's name, or a data section such as .bss
        map: String,
        /// Print one JSON array in place of KEY: VALUE lines
        #[arg(long)]
        json: bool,
    },
    /// Print one entry's value
    Get(Entry),
    /// Add or replace one entry
    Set {
        #[command(flatten)]
        entry: Entry,
        /// Written as in a drop-in; in a per-CPU map, one value for all CPUs or a list
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Delete one entry; in an array, zero it
    Delete(Entry),
}

#[derive(clap::Args)]
pub struct Entry {
    /// The application's name
    pub app: Name,
    /// The map's name, or a data section such as .bss
    pub map: String,
    /// Written as in a drop-in, where text needs no quotes; in a data section, a variable's name
    #[arg(allow_negative_numbers = true)]
    pub key: String,
}

#[derive(clap::Args)]
pub struct Events {
    /// The application's name
    pub app: Name,
    /// The buffer's name
    pub map: String,
    /// The records' type in the object [default: that of the map's log, else hex]
    #[arg(long = "type", value_name = "NAME")]
    pub record: Option<String>,
    /// Print a JSON object for each record and for each loss
    #[arg(long)]
    pub json: bool,
    /// Read even if another process does, which then misses records
    #[arg(long)]
    pub force: bool,
    /// Exit after this many records
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub count: Option<u64>,
}

#[derive(clap::Args)]
pub struct Top {
    /// How long each reading takes
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    pub interval: Duration,
    /// Exit after this many readings [default: 1, unless it shows a table on a terminal]
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// Print each reading as a JSON list on one line
    #[arg(long)]
    pub json: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.parse().ok();
    number
        .and_then(|number| Duration::try_from_secs_f64(number).ok())
        .or_else(|| humantime::parse_duration(text).ok())
        .ok_or("give a number of seconds, such as 30 or 0.5, or a time such as 5min")
}
