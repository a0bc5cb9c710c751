//! An application's files, merged.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    ops::Range,
    path::{Path, PathBuf},
};

use crate::{
    Fault, Listing, MapOptions, Name, Origin, Release, Source,
    file::{self, Guard, MAX_DROP_IN_BYTES},
    search::is_mask,
    tree::{Field, Fields, Node, Table, Value, quote, quote_key},
};

pub(crate) const KEYS: [&str; 8] = [
    "description",
    "enable",
    "bytecode",
    "auto_attach",
    "globals",
    "programs",
    "maps",
    "rolled_back",
];

/// One file, parsed.
#[derive(Clone, Debug)]
pub struct Fragment {
    root: Node,
}

impl Fragment {
    pub fn read(path: &Path, guard: Guard) -> Result<Self, Fault> {
        Self::parse(path, &Self::read_text(path, guard)?)
    }

    pub fn read_text(path: &Path, guard: Guard) -> Result<String, Fault> {
        let bytes = file::read(path, MAX_DROP_IN_BYTES, guard).map_err(|error| {
            Fault::in_file(path, format!("cannot read it: {error}"))
                .transient_if(file::is_transient(&error))
        })?;
        file::text(path, bytes)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, Fault> {
        file::check_size(text.len() as u64, MAX_DROP_IN_BYTES)
            .map_err(|error| Fault::in_file(path, error))?;
        if file::is_blank(text) {
            let message = "the file is empty\n  delete it, or mask it with a link to /dev/null";
            return Err(Fault::in_file(path, message));
        }
        let root = Node::parse(path, text)?;
        let fields = root.fields("a drop-in", &KEYS)?;
        fields.read("enable", Field::boolean)?;
        fields.read("rolled_back", Field::boolean)?;
        Ok(Self { root })
    }

    fn flag(&self, key: &str) -> Option<bool> {
        self.root.get(key)?.field(key).boolean().ok()
    }

    /// Where the object comes from, or `None` if the application is skipped on this kernel.
    pub fn source(&self, kernel: &Release) -> Result<Option<Source>, Fault> {
        Source::choose(&self.root, kernel)
    }

    /// The `text` that this was parsed from, fit to be kept in another directory: its paths are
    /// absolute, but for a source whose file has a `copy` there. Every line keeps its number.
    pub fn relocate(&self, text: &str, copy: Option<(&Source, &str)>) -> String {
        let copy = copy.and_then(|(source, path)| Some((source.span.clone()?, path.to_owned())));
        let mut edits = Vec::from_iter(copy);
        make_paths_absolute(&mut self.root.clone(), |span, path| edits.push((span, path.into())));
        edits.sort_by_key(|(span, _)| span.start);
        edits.dedup_by_key(|(span, _)| span.start);
        let (mut relocated, mut copied) = (String::new(), 0);
        for (span, path) in edits {
            relocated += &text[copied..span.start];
            relocated += &quote(&path);
            copied = span.end;
        }
        relocated + &text[copied..]
    }
}

/// Tells `changed` of each path: where it stood, and what it now is.
fn make_paths_absolute(root: &mut Node, mut changed: impl FnMut(Range<usize>, &str)) {
    let mut resolve = |node: &mut Node, is_path: fn(&str) -> bool| {
        if let Value::Text(path) = &mut node.value
            && is_path(path)
        {
            *path = node.origin.resolve(path).to_string_lossy().into();
            changed(node.span.clone(), path);
        }
    };
    for links in children(root, "programs").filter_map(|program| program.get_mut("links")) {
        let places =
            links.items_mut().iter_mut().flat_map(|link| link.fields_mut(&["netns", "target"]));
        // With no slash it names a namespace or a library.
        places.for_each(|place| resolve(place, |text| text.contains('/')));
    }
    children(root, "maps")
        .filter_map(|map| map.get_mut("entries_file"))
        .for_each(|file| resolve(file, |_| true));
    if let Some(bytecode) = root.get_mut("bytecode") {
        const PATHS: &[&str] = &["path", "auth_file"];
        resolve(bytecode, |_| true);
        bytecode.fields_mut(PATHS).for_each(|file| resolve(file, |_| true));
        let mappings = bytecode.get_mut("kernels").into_iter().flat_map(Node::items_mut);
        mappings.flat_map(|it| it.fields_mut(PATHS)).for_each(|file| resolve(file, |_| true));
    }
}

/// The values in the table under `key`.
fn children<'a>(root: &'a mut Node, key: &str) -> impl Iterator<Item = &'a mut Node> + use<'a> {
    root.get_mut(key).and_then(Node::table_mut).into_iter().flat_map(Table::values_mut)
}

/// The merged files of one application, not yet checked against its object.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: Name,
    /// The files merged, in order.
    pub files: Vec<PathBuf>,
    merged: Fragment,
}

impl Definition {
    pub fn read(name: &Name, listing: &Listing, guard: Guard) -> Result<Self, Fault> {
        Self::merge(name, Self::fragments(listing, |path| Fragment::read(path, guard)))
    }

    /// Each file of `listing` that is not masked, as `read` gives it.
    pub fn fragments(
        listing: &Listing,
        read: impl Fn(&Path) -> Result<Fragment, Fault>,
    ) -> Vec<Result<Fragment, Fault>> {
        let overrides = listing.overrides.iter().filter(|path| !is_mask(path));
        listing.main.iter().chain(overrides).map(|path| read(path)).collect()
    }

    /// Where `enable = false` stands, if it has the last word. The files before it may be broken,
    /// so that a broken application can still be switched off.
    pub fn disabled_by(fragments: &[Result<Fragment, Fault>]) -> Option<&Origin> {
        let sound = fragments.iter().rev().map_while(|fragment| fragment.as_ref().ok());
        let (enable, fragment) = { sound }.find_map(|f| Some((f.flag("enable")?, f)))?;
        fragment.root.get("enable").filter(|_| !enable).map(|node| &node.origin)
    }

    pub fn merge(name: &Name, fragments: Vec<Result<Fragment, Fault>>) -> Result<Self, Fault> {
        let mut fragments = fragments.into_iter();
        let mut merged = fragments
            .next()
            .ok_or_else(|| Fault::new(format!("no drop-in directory has {name}.toml")))??;
        let mut files = vec![merged.root.origin.file.to_path_buf()];
        // What was rolled back to has its overrides merged in already.
        let takes_overrides = merged.flag("rolled_back") != Some(true);
        for fragment in fragments.filter(|_| takes_overrides) {
            let mut root = fragment?.root;
            files.push(root.origin.file.to_path_buf());
            merge_entries(&mut merged.root, &mut root);
            if let (Some(_), Some(base)) = (root.get("bytecode"), merged.root.table_mut()) {
                base.remove("bytecode");
            }
            overlay(&mut merged.root, root, 0);
        }
        Ok(Self { name: name.clone(), files, merged })
    }

    /// Where the object comes from, or `None` if the application is skipped on this kernel.
    pub fn source(&self, kernel: &Release) -> Result<Option<Source>, Fault> {
        self.merged.source(kernel)
    }

    /// The files that maps take their entries from.
    pub fn entries_files(&self) -> Vec<PathBuf> {
        let maps = self.merged.root.get("maps").and_then(|maps| maps.field("maps").table().ok());
        let files =
            maps.into_iter().flat_map(Table::values).filter_map(|map| map.get("entries_file"));
        files.filter_map(|file| file.field("").path().ok()).collect()
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.merged.root.origin
    }

    pub(crate) fn fields(&self) -> Result<Fields<'_>, Fault> {
        self.merged.root.fields("a drop-in", &KEYS)
    }

    /// The merged file as TOML, with the source of each value in a comment.
    pub fn to_annotated_toml(&self) -> String {
        let mut text = String::new();
        if let Value::Table(table) = &self.merged.root.value {
            write_table(&mut text, "", table, &|node| {
                format!("  # {}", node.origin.to_string().escape_debug())
            });
        }
        text
    }

    /// What the files say apart from the object, as TOML that means the same in any directory that
    /// has the declared entries of `maps` as files.
    pub(crate) fn to_portable_toml(&self, maps: &BTreeMap<String, Box<MapOptions>>) -> String {
        let (mut text, mut root) = (String::new(), self.merged.root.clone());
        make_paths_absolute(&mut root, |_, _| {});
        for (name, map) in root.get_mut("maps").and_then(Node::table_mut).into_iter().flatten() {
            let file = maps
                .get(name)
                .and_then(|options| options.entries.as_ref())
                .map(|entries| Node { value: Value::Text(entries.file_name()), ..map.clone() });
            if let Some(table) = map.table_mut() {
                table.retain(|key, _| !matches!(key.as_str(), "entries" | "default_value"));
                table.extend(file.map(|file| ("entries_file".into(), file)));
            }
        }
        if let Value::Table(mut table) = root.value {
            table.retain(|key, _| !matches!(key.as_str(), "bytecode" | "enable" | "rolled_back"));
            write_table(&mut text, "", &table, &|_| String::new());
        }
        text
    }
}

/// Puts the entries of `base` before those of `over`, less the keys that `over` spells the same.
/// Keys that only their type shows to be the same are settled when that is known.
fn merge_entries(base: &mut Node, over: &mut Node) {
    for (name, map) in over.get_mut("maps").and_then(Node::table_mut).into_iter().flatten() {
        let earlier = base.get_mut("maps").and_then(|maps| maps.get_mut(name)?.get_mut("entries"));
        let (Some(earlier), Some(later)) = (earlier, map.get_mut("entries")) else { continue };
        let key = |entry: &Node| entry.get("key").map(Node::to_toml);
        let replaced: BTreeSet<_> = later.items_mut().iter().filter_map(key).collect();
        let kept = earlier
            .items_mut()
            .iter()
            .filter(|entry| key(entry).is_none_or(|key| !replaced.contains(&key)));
        later.value = Value::List(kept.chain(&*later.items_mut()).cloned().collect());
    }
}

/// Tables merge and all else replaces.
fn overlay(base: &mut Node, over: Node, depth: usize) {
    let is_raw = |node: &Node| {
        matches!(&node.value, Value::Table(table)
            if table.len() == 1 && (table.contains_key("hex") || matches!(
                table.get("bytes"), Some(Node { value: Value::List(_), .. }))))
    };
    // Nearer the root, the keys are the names of globals, maps and programs.
    let whole = depth > 1 && (is_raw(base) || is_raw(&over));
    match (&mut base.value, over.value) {
        (Value::Table(base), Value::Table(over)) if !whole => {
            for (key, node) in over {
                match base.get_mut(&key) {
                    Some(existing) => overlay(existing, node, depth + 1),
                    None => drop(base.insert(key, node)),
                }
            }
        }
        (_, value) => *base = Node { value, ..over },
    }
}

fn write_table(text: &mut String, header: &str, table: &Table, comment: &dyn Fn(&Node) -> String) {
    for (key, node) in table.iter().filter(|(_, node)| !matches!(node.value, Value::Table(_))) {
        let _ = writeln!(text, "{} = {}{}", quote_key(key), node.to_toml(), comment(node));
    }
    for (key, node) in table {
        let Value::Table(inner) = &node.value else {
            continue;
        };
        let header = format!("{header}{}", quote_key(key));
        if inner.is_empty() {
            let _ = writeln!(text, "\n[{header}]{}", comment(node));
        } else if inner.values().any(|node| !matches!(node.value, Value::Table(_))) {
            let _ = writeln!(text, "\n[{header}]");
        }
        write_table(text, &format!("{header}."), inner, comment);
    }
}
