//! What can be wrong with an object, or with a value meant for it.

use std::fmt;

/// Why some bytes are not a usable eBPF object. The caller adds the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the file is empty; build or copy it again")]
    Empty,
    #[error("not an ELF file; compile the source with `clang -O2 -g -target bpf -c`")]
    NotElf,
    #[error("LLVM bitcode, not an ELF file; compile it without `-emit-llvm` or `-flto`")]
    Bitcode,
    #[error("the file is truncated at {size} bytes (it needs {needed}); build or copy it again")]
    Truncated { size: u64, needed: u64 },
    #[error("built for {0} and not BPF; compile it with `-target bpf`")]
    WrongMachine(String),
    #[error(
        "built for the wrong byte order; compile it with `-target {}`",
        if cfg!(target_endian = "big") { "bpfeb" } else { "bpfel" }
    )]
    WrongByteOrder,
    #[error("the object has no symbol table; strip it with `llvm-strip -g` only")]
    Stripped,
    #[error("the object has no programs; put a function in a section, as in SEC(\"xdp\")")]
    NoPrograms,
    #[error("the maps in its `.maps` section have no BTF; compile it with `-g`")]
    MapsWithoutBtf,
    #[error("map {name:?} {problem}")]
    BadMap { name: String, problem: String },
    #[error("the object is damaged: {0}; build or copy it again")]
    Damaged(String),
}

impl Error {
    pub(crate) fn damaged(cause: impl fmt::Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}

/// A value that does not fit its type. Displays as `[2].port: 70000 does not fit ...`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ValueError {
    /// Where in the value, such as `[2].port` or `.port`; empty for the value as a whole.
    pub path: String,
    /// The cause and the remedy.
    pub message: String,
}

impl ValueError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { path: String::new(), message: message.into() }
    }

    /// Puts `outer`, such as the variable's name, in front of the path.
    #[must_use]
    pub fn within(mut self, outer: &str) -> Self {
        self.path.insert_str(0, outer);
        self
    }
}

impl fmt::Display for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.strip_prefix('.').unwrap_or(&self.path) {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

impl std::error::Error for ValueError {}

/// Lists the valid choices for a remedy.
pub fn choices<T: std::fmt::Display>(all: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 40;
    let mut all = all.into_iter();
    let mut shown: Vec<_> = all.by_ref().take(MOST).map(|item| item.to_string()).collect();
    match all.count() {
        0 if shown.is_empty() => return "none".into(),
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(", ")
}
