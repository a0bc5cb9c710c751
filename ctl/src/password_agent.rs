//! Lets polkit ask for a password on the terminal, as `systemctl` does.

use std::{
    io::{self, IsTerminal},
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

static AGENT: Mutex<Option<Child>> = Mutex::new(None);

/// With no terminal or no agent, polkit refuses what needs a password, and the error says so.
pub fn start() {
    let Ok(mut agent) = AGENT.lock() else { return };
    if agent.is_some() || !io::stdin().is_terminal() {
        return;
    }
    let process = std::process::id().to_string();
    let mut command = Command::new("pkttyagent");
    // Not `--fallback`: polkit overlooks such an agent for a process that is in no login session.
    command.args(["--process", &process, "--notify-fd", "1"]);
    *agent = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok();
    // It closes the descriptor once it has registered.
    if let Some(mut notice) = agent.as_mut().and_then(|agent| agent.stdout.take()) {
        let _ = io::copy(&mut notice, &mut io::sink());
    }
}

pub fn stop() {
    if let Some(mut agent) = AGENT.lock().ok().and_then(|mut agent| agent.take()) {
        // Killed outright in a prompt, it would leave the terminal without its echo.
        let _ = kill(Pid::from_raw(agent.id().cast_signed()), Signal::SIGTERM);
        let _ = agent.wait();
    }
}
