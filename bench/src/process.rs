//! Running commands, and reading what `/proc` knows of a process.

use std::{fs, process::Command};

use anyhow::{Context, Result, ensure};

/// Returns the command's output, or an error that holds its complaint.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(
        output.status.success(),
        "{command:?} failed: {printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(printed)
}

/// The value of a `NAME: VALUE` line.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find_map(|(key, value)| (key.trim() == name).then_some(value.trim()))
}

pub fn megabytes(pid: u32, name: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kibibytes = field(&status, name).with_context(|| format!("no {name} for {pid}"))?;
    Ok(kibibytes.trim_end_matches(" kB").parse::<f64>()? * 1024.0 / 1e6)
}

/// The nanoseconds that its living threads have run.
pub fn processor_time(pid: u32) -> Result<u64> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok())
        .map(|counts| Ok(counts.split(' ').next().unwrap_or_default().parse::<u64>()?))
        .sum()
}

pub fn has_running_child(pid: u32) -> Result<bool> {
    let parent = pid.to_string();
    Ok(fs::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| fs::read_to_string(entry.path().join("status")).ok())
        .any(|status| field(&status, "PPid") == Some(&parent) && field(&status, "VmRSS").is_some()))
}
