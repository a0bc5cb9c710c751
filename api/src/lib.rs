//! What the daemon and its clients share. Nothing here touches the kernel's BPF interface.
//!
//! Files become an application in three steps, each with a type of its own:
//! [`Listing`] (which files) -> [`Definition`] (merged) -> [`Application`] (checked against its object).

mod application;
pub mod bus;
mod bytecode;
mod definition;
mod digest;
mod entry;
mod fault;
pub mod file;
pub mod findings;
mod interfaces;
mod kernel;
mod link;
pub mod log;
mod maps;
pub mod members;
pub mod metric;
mod name;
mod paths;
mod reference;
pub mod registries;
mod schema;
mod search;
mod settings;
mod slashed;
mod source;
pub mod status;
mod table;
mod tree;

pub use application::{Application, Bound, Global, Program};
pub use bytecode::Bytecode;
pub use definition::{Definition, Fragment};
pub use digest::Digest;
pub use entry::{EntryCodec, parse_value};
pub use fault::{Fault, Origin};
pub use interfaces::Interfaces;
pub use kernel::Release;
pub use link::{
    DEFAULT_PRIORITY, Group, Link, NamespaceHook, Netfilter, Netns, NetworkHook, NetworkLink,
    PerfEvent, Sampling, Target, Uprobe, UserCode, XdpMode, example_link,
};
pub use maps::{MapOptions, OnChange, SharedMap};
pub use name::Name;
pub use paths::{Paths, pin_name};
pub use reference::{Reference, Registry};
pub use schema::schema;
pub use search::{Listing, application_of, is_drop_in, list_names};
pub use settings::Settings;
pub use source::{Image, Place, Pull, Source};
pub use table::{Entries, Table};
pub use tree::{inline_toml, quote, quote_key};
