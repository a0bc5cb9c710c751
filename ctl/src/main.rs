//! `bpfappctl`: inspects and changes the applications that `bpfappd` runs.

mod check;
mod cli;
mod client;
mod doctor;
mod events;
mod files;
mod image;
mod init;
mod offline;
mod online;
mod output;
mod password_agent;
mod progress;
mod render;
mod service;
mod top;
mod wait;

use std::process::ExitCode;

use anyhow::{Context, Result};
use bpfapp_api::Paths;
use clap::Parser;

use cli::{Cli, Command, ImageCommand, MapCommand};

const WRONG_USAGE: u8 = 2;

/// How a command ended, once it has said all there is to say.
#[derive(Clone, Copy)]
enum Outcome {
    Success,
    Failure,
}

impl Outcome {
    fn failure_if(failed: bool) -> Self {
        if failed { Self::Failure } else { Self::Success }
    }
}

fn main() -> ExitCode {
    let outcome = match Cli::try_parse() {
        Ok(cli) => run(cli),
        // Not left to clap, which would echo an argument's control characters.
        Err(usage) if usage.use_stderr() => {
            output::to_stderr(&usage.to_string());
            return ExitCode::from(WRONG_USAGE);
        }
        Err(help) => output::print(&help.to_string()).map(|()| Outcome::Success),
    };
    password_agent::stop();
    match outcome {
        Ok(Outcome::Success) => ExitCode::SUCCESS,
        Ok(Outcome::Failure) => ExitCode::FAILURE,
        Err(error) => {
            output::complain(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<Outcome> {
    let paths = &Paths::new(cli.root.as_deref()).context("cannot resolve --root")?;
    match cli.command {
        Command::Status { app, json } => block_on(online::status(paths, app, json)),
        Command::Reload { force } => block_on(online::reload(paths, force)),
        Command::Wait { apps, timeout, fail_fast } => {
            block_on(wait::wait(paths, &apps, timeout, fail_fast))
        }
        Command::Apply { file, runtime, force, confirm } => {
            block_on(online::apply(paths, &file, runtime, force, confirm))
        }
        Command::Confirm { app } => block_on(online::confirm(paths, &app)),
        Command::Rollback { app } => block_on(online::rollback(paths, &app)),
        Command::Unload { .. } => block_on(service::unload_all(paths)),
        Command::Settle { ifindex: Some(ifindex), .. } => {
            block_on(service::settle_interface(paths, ifindex))
        }
        Command::Settle { unit, apps, .. } => {
            block_on(service::settle_unit(paths, &unit.unwrap_or_default(), &apps))
        }
        Command::Map(MapCommand::Get(entry)) => block_on(online::get_entry(paths, &entry)),
        Command::Map(MapCommand::Set { entry, value }) => {
            block_on(online::change_entry(paths, &entry, Some(&value)))
        }
        Command::Map(MapCommand::Delete(entry)) => {
            block_on(online::change_entry(paths, &entry, None))
        }
        Command::Remove { app } => block_on(online::remove(paths, &app)),
        Command::Enable { app } => block_on(online::enable(paths, &app)),
        Command::Disable { app } => block_on(online::disable(paths, &app)),
        Command::Map(MapCommand::Dump { app, map, json }) => {
            block_on(online::dump(paths, &app, &map, json))
        }
        Command::Events(arguments) => block_on(events::events(paths, arguments)),
        Command::Top(arguments) => block_on(top::top(paths, arguments)),
        Command::Doctor { json } => block_on(doctor::doctor(paths, json)),
        Command::Plan { file, json } => block_on(online::plan(paths, &file, json)),
        Command::Check(arguments) => check::check(paths, &arguments),
        Command::Image(ImageCommand::Push { objects, target }) => {
            image::push(paths, &objects, &target)
        }
        Command::Image(ImageCommand::Inspect { target, arch, json }) => {
            image::inspect(paths, &target, arch.as_deref(), json)
        }
        Command::Cat { app } => offline::cat(paths, &app),
        Command::Init { object } => init::init(&object),
        Command::Schema => offline::schema(),
        Command::Completions { shell } => offline::completions(shell),
        Command::Man { dir } => offline::man(&dir),
    }
}

fn block_on(command: impl Future<Output = Result<Outcome>>) -> Result<Outcome> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start the event loop")?.block_on(command)
}
