//! Signing with a key, by the real cosign.

use std::path::PathBuf;

use super::{output_of, run, temporary};
use crate::paths;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// cosign 3's default.
    Bundle,
    /// cosign 2's.
    Legacy,
}

pub struct Key {
    pub public: PathBuf,
    private: PathBuf,
}

impl Key {
    pub fn generate() -> Self {
        let prefix = temporary("");
        cosign(&format!("generate-key-pair --output-key-prefix {}", prefix.display()));
        Self { public: prefix.with_extension("pub"), private: prefix.with_extension("key") }
    }

    pub fn sign(&self, image: &str, format: Format) {
        self.run("sign", image, format);
    }

    /// Signs a statement about the image that is no approval of it.
    pub fn attest(&self, image: &str) {
        let predicate = temporary(r#"{"verdict": "harmful"}"#);
        self.run(&format!("attest --predicate {}", predicate.display()), image, Format::Bundle);
    }

    fn run(&self, command: &str, image: &str, format: Format) {
        let options = match format {
            Format::Bundle => {
                format!(
                    "--signing-config {} --trusted-root {}",
                    made("signing-config", ""),
                    made("trusted-root", "")
                )
            }
            Format::Legacy => format!("{LEGACY} --tlog-upload=false"),
        };
        cosign(&format!("{command} -y --key {} {options} {image}", self.private.display()));
    }
}

pub(super) const LEGACY: &str = "--use-signing-config=false --new-bundle-format=false";

#[track_caller]
pub(super) fn cosign(arguments: &str) {
    run(paths::tool("cosign"), arguments);
}

/// The path of a new `signing-config` or `trusted-root`, which names no service but `services`.
pub(super) fn made(kind: &str, services: &str) -> String {
    let made = output_of(paths::tool("cosign"), &format!("{kind} create {services} --out {{}}"));
    temporary(made).display().to_string()
}
