//! The commands that need no daemon and no registry.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail};
use bpfapp_api::{Definition, Listing, Name, Paths, file::unguarded};
use clap::CommandFactory;

use crate::{
    Outcome,
    cli::Cli,
    output::{complain, one_line, print},
};

pub fn cat(paths: &Paths, app: &Name) -> Result<Outcome> {
    let listing = Listing::find(paths, app)?;
    listing.unreadable.iter().for_each(|(_, fault)| complain(fault));
    let Some(main) = &listing.main else {
        let searched = paths.drop_ins().map(|directory| format!("\n    {}", directory.display()));
        bail!("no application \"{app}\"\n  {app}.toml is in none of:{}", searched.concat());
    };

    let comment = |path: &Path, note: &str| format!("# {}{note}\n", one_line(path.display()));
    let hidden: String = listing.hidden.iter().map(|path| comment(path, " (hidden)")).collect();
    let text = if listing.is_masked() {
        comment(main, " (a link to /dev/null, which masks the application)") + &hidden
    } else {
        let definition = Definition::read(app, &listing, unguarded)?;
        let note = |path| {
            if definition.files.contains(path) { "" } else { " (masked)" }
        };
        let files: String = listing.files().map(|path| comment(path, note(path))).collect();
        format!("{files}{hidden}\n{}", definition.to_annotated_toml())
    };
    print(&text)?;
    Ok(Outcome::failure_if(!listing.unreadable.is_empty()))
}

pub fn schema() -> Result<Outcome> {
    print(&format!("{:#}\n", bpfapp_api::schema()))?;
    Ok(Outcome::Success)
}

pub fn completions(shell: clap_complete::Shell) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "bpfappctl", &mut script);
    // `print` would spell out the tabs that indent some shells' scripts.
    print(&String::from_utf8_lossy(&script).replace('\t', "    "))?;
    Ok(Outcome::Success)
}

pub fn man(directory: &Path) -> Result<Outcome> {
    fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), directory))
        .with_context(|| format!("cannot write the man pages into {}", directory.display()))?;
    Ok(Outcome::Success)
}
