use std::fs;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use crate::{Error, Subject};

/// The pins that one request has made. They are removed again unless it gets to [`Pins::keep`].
#[derive(Default)]
pub struct Pins(Vec<PathBuf>);

impl Pins {
    pub fn add(&mut self, subject: &Subject, object: impl AsFd, path: &Path) -> Result<(), Error> {
        bpf::pin(object, path)
            .map_err(|error| subject.cannot(format_args!("pin {}", path.display()), error))?;
        self.0.push(path.into());
        Ok(())
    }

    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        for path in &self.0 {
            // The error that led here is the one to report.
            let _ = fs::remove_file(path);
        }
    }
}
