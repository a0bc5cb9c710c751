//! An application that has been checked against its object.

use std::{collections::BTreeMap, path::PathBuf};

use bpfapp_object::{Kind, Map};
use serde::{Deserialize, Serialize};

use crate::{
    Bytecode, Definition, Digest, Entries, Fault, Image, Link, MapOptions, Name, Origin, Release,
    Source, Table,
    fault::choices,
    file::Guard,
    source,
    tree::{Field, Node},
};

pub(crate) const PROGRAM_KEYS: &[&str] = &["links", "load_for", "type"];

/// All that is needed to run an application. The store keeps this as JSON, so a new field needs a
/// default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Application {
    pub name: Name,
    pub description: String,
    /// The files that it was merged from, in order.
    pub files: Vec<PathBuf>,
    pub bytecode: Digest,
    pub bytecode_origin: Origin,
    /// The object's file name.
    pub bytecode_name: String,
    /// The image that the object came from, with its digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// See [`Source::for_kernels`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub for_kernels: Option<String>,
    /// The rest of the merged files, with absolute paths.
    pub text: String,
    /// `rollback` wrote its drop-in.
    pub rolled_back: bool,
    /// Boxed like the maps, since a tree of one entry has room for eleven.
    pub programs: BTreeMap<String, Box<Program>>,
    pub globals: BTreeMap<String, Global>,
    /// Every map of the object, data sections included.
    pub maps: BTreeMap<String, Box<MapOptions>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub origin: Origin,
    pub kind: Kind,
    /// What the program's section says after its first slash, unless it has `load_for`.
    pub section_target: Option<String>,
    /// Whether it can take packets that span several buffers.
    pub frags: bool,
    pub links: Vec<Link>,
}

/// A declared value, as the bytes that the program reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Global {
    pub map: String,
    pub offset: u32,
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
}

/// An application, and the tables that its maps' [`crate::Entries`] describe.
pub struct Bound {
    pub application: Application,
    pub tables: BTreeMap<Digest, Table>,
}

impl Application {
    /// `bytecode` is what the definition's `source` gave.
    pub fn bind(
        definition: &Definition,
        source: &Source,
        bytecode: &Bytecode,
        guard: Guard,
    ) -> Result<Bound, Fault> {
        if let Some(pinned) = source.sha256.filter(|pinned| *pinned != bytecode.digest) {
            return Err(source.origin.fault(format!(
                "{} has the digest {}, not {pinned}\n  put the right object there, or correct sha256",
                bytecode.file_name(),
                bytecode.digest
            )));
        }
        let fields = definition.fields()?;
        let entries = |key| Ok::<_, Fault>(fields.read(key, Field::table)?.into_iter().flatten());
        let bytecode_origin = source.origin.clone();

        let mut programs = BTreeMap::new();
        for (name, node) in entries("programs")? {
            programs.insert(name.clone(), Box::new(program(name, node, bytecode)?));
        }
        let auto_attach = fields
            .read("auto_attach", |field| Ok(field.boolean()?.then_some(&field.node.origin)))?;
        if let Some(origin) = auto_attach.flatten() {
            // A section that starts with `?` asks not to be loaded by default.
            for found in bytecode.object.programs.iter().filter(|it| !it.section.starts_with('?')) {
                if let Some(link) = Link::implied(origin, found, &bytecode.object) {
                    let program = Program::new(origin, found, vec![link]);
                    programs.entry(found.name.clone()).or_insert(program.into());
                }
            }
        }
        if programs.is_empty() {
            return Err(definition.origin().fault(format!(
                "no program is declared\n  add [programs.NAME] for one of: {}",
                programs_of(bytecode)
            )));
        }
        add_tail_callees(&mut programs, &bytecode_origin, bytecode)?;

        let mut globals = BTreeMap::new();
        for (name, node) in entries("globals")? {
            globals.insert(name.clone(), global(name, node, bytecode)?);
        }

        let mut maps: BTreeMap<_, _> =
            bytecode.object.maps.iter().map(|map| (map.name.clone(), Default::default())).collect();
        let mut tables = BTreeMap::new();
        for (name, node) in entries("maps")? {
            let optional = node.get("optional").map(|it| it.field("optional").boolean());
            let map = match (declared_map(name, node, bytecode), optional.transpose()?) {
                (Err(_), Some(true)) => continue,
                (map, _) => map?,
            };
            let (options, table) =
                MapOptions::read(node, &definition.name, &bytecode.object, map, guard)?;
            tables.extend(options.entries.as_ref().map(|entries| entries.digest).zip(table));
            maps.insert(name.clone(), Box::new(options));
        }

        let application = Self {
            name: definition.name.clone(),
            description: fields.read("description", Field::text)?.unwrap_or_default().into(),
            files: definition.files.clone(),
            bytecode: bytecode.digest,
            bytecode_origin,
            bytecode_name: bytecode.file_name().into(),
            image: bytecode.image.clone(),
            for_kernels: source.for_kernels.clone(),
            text: definition.to_portable_toml(&maps),
            rolled_back: fields.read("rolled_back", Field::boolean)?.unwrap_or(false),
            programs,
            globals,
            maps,
        };
        Ok(Bound { application, tables })
    }

    /// Whether the two differ at most in which files, and which lines of them, they came from.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.bytecode == other.bytecode && self.text == other.text
    }

    /// Like [`Self::is_same_as`], whatever their entries files held.
    pub fn is_declared_like(&self, other: &Self) -> bool {
        let declaration = |application: &Self| {
            let from_files = application.entries().filter(|entries| entries.has_file);
            from_files.fold(application.text.clone(), |text, entries| {
                text.replace(&entries.file_name(), "")
            })
        };
        // A record need not say what its drop-in declares beside a file.
        let agree = |(ours, theirs): (&Entries, &Entries)| {
            ours.declaration.zip(theirs.declaration).is_none_or(|(ours, theirs)| ours == theirs)
        };
        self.bytecode == other.bytecode
            && declaration(self) == declaration(other)
            && self.entries().zip(other.entries()).all(agree)
    }

    fn entries(&self) -> impl Iterator<Item = &Entries> {
        self.maps.values().filter_map(|map| map.entries.as_ref())
    }

    /// A drop-in that declares this application and takes no overrides.
    pub fn as_rolled_back(&self) -> String {
        let bytecode =
            source::to_toml(self.image.as_ref(), &self.bytecode_name, self.for_kernels.as_deref());
        format!("rolled_back = true\nbytecode = {bytecode}\n{}", self.text)
    }

    /// Fails if the object was chosen for other kernels, whose layouts it may have built in.
    pub fn check_kernel(&self, kernel: &Release) -> Result<(), Fault> {
        match &self.for_kernels {
            Some(pattern) if kernel.matches(pattern) != Ok(true) => Err(self
                .bytecode_origin
                .fault(format!("{} is for kernel {pattern}, not {kernel}", self.bytecode_name))),
            _ => Ok(()),
        }
    }

    /// Stands for a map's declared entries, if it has any.
    pub fn entries_digest(&self, map: &str) -> Option<Digest> {
        Some(self.maps.get(map)?.entries.as_ref()?.digest)
    }

    /// Every link, with its program's name and the program.
    pub fn links(&self) -> impl Iterator<Item = (&str, &Program, &Link)> {
        self.programs.iter().flat_map(|(name, program)| {
            program.links.iter().map(move |link| (name.as_str(), &**program, link))
        })
    }
}

impl Program {
    fn new(origin: &Origin, found: &bpfapp_object::Program, links: Vec<Link>) -> Self {
        Self {
            origin: origin.clone(),
            kind: found.kind.clone(),
            section_target: found.target.clone(),
            frags: found.frags,
            links,
        }
    }
}

/// Adds the programs that the object's own tail calls lead to, declared or not.
fn add_tail_callees(
    programs: &mut BTreeMap<String, Box<Program>>,
    origin: &Origin,
    bytecode: &Bytecode,
) -> Result<(), Fault> {
    let object = &bytecode.object;
    if !object.maps.iter().any(Map::is_filled_program_array) {
        return Ok(());
    }
    let declared: Vec<_> = programs.keys().map(String::as_str).collect();
    let reached = bpfapp_object::programs_reached_from(&bytecode.bytes, &declared)
        .map_err(|error| origin.fault(error))?;
    for found in reached.iter().filter_map(|name| object.program(name)) {
        programs
            .entry(found.name.clone())
            .or_insert_with(|| Program::new(origin, found, Vec::new()).into());
    }
    Ok(())
}

fn programs_of(bytecode: &Bytecode) -> String {
    let programs = bytecode.object.programs.iter();
    choices(programs.map(|program| format!("{} ({})", program.name, program.kind)))
}

fn not_in_object(what: &str, name: &str, node: &Node, bytecode: &Bytecode, has: &str) -> Fault {
    node.origin.fault(format!("no {what} {name:?} in {}\n  it has: {has}", bytecode.file_name()))
}

fn program(name: &str, node: &Node, bytecode: &Bytecode) -> Result<Program, Fault> {
    let found = (bytecode.object.program(name))
        .ok_or_else(|| not_in_object("program", name, node, bytecode, &programs_of(bytecode)))?;
    let fields = node.fields(format_args!("program {name}"), PROGRAM_KEYS)?;
    fields.read("type", |field| check_type(field, found))?;
    let links = fields
        .read("links", |links| links.each(|link| Link::read(link.node, found, &bytecode.object)))?;
    let links = links.unwrap_or_default();
    let load_for = fields.read("load_for", |field| match field.text()? {
        name if found.kind.is_loaded_for_target() && !name.is_empty() => Ok(name.to_owned()),
        _ => Err(field.expected("the target of an fentry, fexit, fmod_ret, tp_btf or LSM program")),
    })?;
    let section_target = load_for.or(found.target.clone());
    if found.kind.is_loaded_for_target() && section_target.is_none() && links.is_empty() {
        return Err(node.origin.fault(format!(
            "the kernel loads each {} program for one target, and {name} names none\n  \
             add: links = [{{ {key} = \"NAME\" }}]",
            found.kind,
            key = if matches!(found.kind, Kind::Lsm | Kind::BtfTracepoint) {
                "name"
            } else {
                "function"
            },
        )));
    }
    Ok(Program { section_target, ..Program::new(&node.origin, found, links) })
}

fn check_type(field: Field<'_, '_>, found: &bpfapp_object::Program) -> Result<(), Fault> {
    let known: Vec<_> = Kind::KNOWN.iter().map(|kind| (kind.as_str(), kind)).collect();
    let origin = &field.node.origin;
    let allowed = field.each(|item| item.choice(&known))?;
    if allowed.contains(&&found.kind) {
        return Ok(());
    }
    Err(origin.fault(format!(
        "program {} has the type {}\n  it may have: {}",
        found.name,
        found.kind,
        choices(allowed.into_iter())
    )))
}

fn global(name: &str, node: &Node, bytecode: &Bytecode) -> Result<Global, Fault> {
    let object = &bytecode.object;
    let found = object.global(name).filter(|global| global.settable).ok_or_else(|| {
        let settable = object.globals.iter().filter(|global| global.settable);
        let has =
            settable.map(|global| format!("{} ({})", global.name, object.describe(global.shape)));
        not_in_object("global", name, node, bytecode, &choices(has))
    })?;
    let bytes = (object.encode(found.shape, &node.to_json()))
        .map_err(|error| node.origin.fault(format!("global {}", error.within(name))))?;
    Ok(Global { map: found.map.clone(), offset: found.offset, bytes })
}

fn declared_map<'a>(name: &str, node: &Node, bytecode: &'a Bytecode) -> Result<&'a Map, Fault> {
    let declared = || bytecode.object.declared_maps();
    declared().find(|map| map.name == name).ok_or_else(|| {
        not_in_object("map", name, node, bytecode, &choices(declared().map(|map| &map.name)))
    })
}
