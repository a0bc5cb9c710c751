//! Writing a drop-in.

use std::{
    collections::BTreeMap,
    fmt::{self, Display},
    path::PathBuf,
};

use crate::{Hook, paths};

/// A drop-in; its `Display` is the file. Keys and values are given as TOML.
#[derive(Clone)]
pub struct App {
    bytecode: String,
    auto_attach: bool,
    globals: BTreeMap<String, String>,
    programs: Vec<(String, Vec<String>)>,
    maps: Vec<(String, String)>,
}

impl App {
    pub fn new(bytecode: impl Into<PathBuf>) -> Self {
        Self {
            bytecode: quoted(bytecode.into()),
            auto_attach: false,
            globals: BTreeMap::new(),
            programs: Vec::new(),
            maps: Vec::new(),
        }
    }

    pub fn fixture(name: &str) -> Self {
        Self::new(paths::fixture(name))
    }

    /// The guard fixture on one hook. It stamps 1, drops [`crate::BLOCKED`] and counts in `hits`.
    pub fn guard(hook: Hook, interface: &str) -> Self {
        Self::fixture("guard").link(hook.guard(), hook.on(interface))
    }

    /// The guard fixture on XDP, with the keys of its link.
    pub fn xdp_guard(link: impl Display) -> Self {
        Self::fixture("guard").link("guard_xdp", link)
    }

    /// A tracing fixture that records only the calling thread's events.
    pub fn tracer(fixture: &str) -> Self {
        Self::fixture(fixture).global("thread", nix::unistd::gettid())
    }

    pub fn bytecode(mut self, path: impl Into<PathBuf>) -> Self {
        self.bytecode = quoted(path.into());
        self
    }

    /// The same drop-in with these keys in `bytecode`.
    pub fn source(self, keys: &str) -> Self {
        Self { bytecode: format!("{{ {keys} }}"), ..self }
    }

    /// The same drop-in with another fixture as its object.
    pub fn version(self, fixture: &str) -> Self {
        self.bytecode(paths::fixture(fixture))
    }

    pub fn global(mut self, name: &str, value: impl Display) -> Self {
        self.globals.insert(name.into(), value.to_string());
        self
    }

    pub fn auto_attach(self) -> Self {
        Self { auto_attach: true, ..self }
    }

    /// What a guard stamps.
    pub fn tag(self, tag: u8) -> Self {
        self.global("tag", tag)
    }

    /// Declares a program, with no link.
    pub fn program(mut self, name: &str) -> Self {
        self.links_of(name);
        self
    }

    pub fn link(mut self, program: &str, keys: impl Display) -> Self {
        self.links_of(program).push(keys.to_string());
        self
    }

    /// Adds keys to the last link of the last program.
    pub fn with(mut self, keys: impl Display) -> Self {
        let link = self.programs.last_mut().unwrap().1.last_mut().unwrap();
        *link = if link.is_empty() { keys.to_string() } else { format!("{link}, {keys}") };
        self
    }

    pub fn map(mut self, name: &str, lines: &str) -> Self {
        self.maps.push((name.into(), lines.into()));
        self
    }

    fn links_of(&mut self, program: &str) -> &mut Vec<String> {
        let known = self.programs.iter().position(|(name, _)| name == program);
        let index = known.unwrap_or_else(|| {
            self.programs.push((program.into(), Vec::new()));
            self.programs.len() - 1
        });
        &mut self.programs[index].1
    }
}

fn quoted(path: PathBuf) -> String {
    format!("'{}'", path.display())
}

impl Display for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "bytecode = {}", self.bytecode)?;
        if self.auto_attach {
            writeln!(f, "auto_attach = true")?;
        }
        if !self.globals.is_empty() {
            writeln!(f, "[globals]")?;
        }
        for (name, value) in &self.globals {
            writeln!(f, "{name} = {value}")?;
        }
        for (name, links) in &self.programs {
            writeln!(f, "[programs.{name}]")?;
            if !links.is_empty() {
                writeln!(f, "links = [{{ {} }}]", links.join(" }, { "))?;
            }
        }
        for (name, lines) in &self.maps {
            writeln!(f, "[maps.{name}]\n{lines}")?;
        }
        Ok(())
    }
}
