//! The daemon and its client against this machine's kernel.
//!
//! They also run on emulated kernels. A time limit comes from `patience`, and a test of something that
//! Linux 6.1 lacks asserts the refusal there.

mod bad_input;
mod bus;
mod cgroups;
mod chains;
mod cli;
mod directories;
mod entries;
mod faults;
mod foreign;
mod globals;
mod hooks;
mod images;
mod instruments;
mod interfaces;
mod isolation;
mod loaders;
mod manual;
mod map_dump;
mod more_hooks;
mod namespaces;
mod pods;
mod reboot;
mod recovery;
mod resources;
mod seeing;
mod settings;
mod sharing;
mod upgrade;
mod uprobe_groups;
mod uprobes;
mod watching;
mod way_back;
