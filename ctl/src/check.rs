//! `check`: whether drop-ins would be accepted, on this kernel or on another.

use std::path::Path;

use anyhow::{Result, anyhow};
use bpfapp_api::{
    Application, Bytecode, Definition, Fragment, Listing, Name, Paths, Place, Pull, Release,
    file::unguarded, list_names,
};

use crate::{
    Outcome,
    cli::Check,
    image,
    output::{one_line, print, to_stderr},
};

pub fn check(paths: &Paths, arguments: &Check) -> Result<Outcome> {
    let kernel =
        arguments.kernel.as_deref().map_or_else(Release::running, |it| Ok(Release::new(it)))?;
    let checker = Checker { paths, kernel, arguments };
    let mut failed = false;
    let mut report = |verdict: Result<String>| match verdict {
        Ok(line) => print(&line),
        Err(error) => {
            // With no prefix, so that editors recognise FILE:LINE.
            to_stderr(&format!("{error:#}\n"));
            failed = true;
            Ok(())
        }
    };
    for file in &arguments.files {
        report(checker.file(file))?;
    }
    if arguments.files.is_empty() {
        let (names, faults) = list_names(paths);
        faults.into_iter().try_for_each(|fault| report(Err(fault.into())))?;
        names.iter().try_for_each(|name| report(checker.installed(name)))?;
    }
    Ok(Outcome::failure_if(failed))
}

struct Checker<'a> {
    paths: &'a Paths,
    kernel: Release,
    arguments: &'a Check,
}

impl Checker<'_> {
    fn file(&self, file: &Path) -> Result<String> {
        let (name, listing) = Listing::of_file(file)?;
        Ok(line(file, &self.verdict(&Definition::read(&name, &listing, unguarded)?)?))
    }

    fn installed(&self, name: &Name) -> Result<String> {
        let listing = Listing::find(self.paths, name)?;
        let Some(main) = &listing.main else { return Ok(String::new()) };
        let fragments = Definition::fragments(&listing, |path| Fragment::read(path, unguarded));
        if listing.is_masked() || Definition::disabled_by(&fragments).is_some() {
            return Ok(line(main, "disabled"));
        }
        Ok(line(main, &self.verdict(&Definition::merge(name, fragments)?)?))
    }

    fn verdict(&self, definition: &Definition) -> Result<String> {
        let Some(source) = definition.source(&self.kernel)? else {
            return Ok(format!("skipped on kernel {}", self.kernel));
        };
        let (bytecode, place) = match &source.place {
            Place::File(path) => {
                (Bytecode::read(&source, path, unguarded)?, path.display().to_string())
            }
            Place::Image(it) if it.pull == Pull::Never => {
                return Ok(format!(
                    "not checked against {}, which must be in the store",
                    it.reference
                ));
            }
            Place::Image(it) if self.arguments.offline => {
                return Ok(format!("not checked against {}", it.reference));
            }
            Place::Image(it) => {
                let architecture = bpfapp_image::architecture();
                let fetched =
                    image::fetch(self.paths, &it.reference, it.auth_file.as_deref(), architecture);
                let fetched = fetched.map_err(|error| anyhow!("{}: {error:#}", source.origin))?;
                (fetched.bytecode, it.reference.to_string())
            }
        };
        Application::bind(definition, &source, &bytecode, unguarded)?;
        Ok(if self.arguments.kernel.is_some() { format!("ok, with {place}") } else { "ok".into() })
    }
}

fn line(file: &Path, verdict: &str) -> String {
    format!("{}: {}\n", one_line(file.display()), one_line(verdict))
}
