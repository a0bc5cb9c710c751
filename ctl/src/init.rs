//! `init`: a starter drop-in for an object.

use std::path::Path;

use anyhow::Result;
use bpfapp_api::{
    Application, Bytecode, Definition, Fragment, Release, example_link, file::unguarded,
    inline_toml, quote, quote_key,
};
use bpfapp_object::{Global, Object, Program, map_type_name};
use serde_json::Value;

use crate::{
    Outcome, files,
    output::{one_line, print},
};

/// Initial values beyond these sizes, in bytes and as text, are left out.
const MOST_BYTES: u32 = 1 << 16;
const MOST_TEXT: usize = 240;

pub fn init(path: &Path) -> Result<Outcome> {
    let bytecode = files::read_object(path)?;
    // Absolute, since the drop-in may be saved anywhere.
    let path = &files::absolute_text(path)?;

    let mut text = format!("# description = \"\"\nbytecode = {}\n", quote(path));
    text += &globals(&bytecode.object);
    text += &programs(&bytecode);
    text += &maps(&bytecode.object);
    print(&text)?;
    Ok(Outcome::Success)
}

fn globals(object: &Object) -> String {
    let mut globals: Vec<_> = object.globals.iter().filter(|global| global.settable).collect();
    if globals.is_empty() {
        return String::new();
    }
    // The read-only ones are the settings; the others are mostly the program's own state.
    globals.sort_by_key(|global| !global.map.starts_with(".rodata"));
    let line = |global: &&Global| {
        let (name, kind) = (quote_key(&global.name), object.describe(global.shape));
        match initial_value(object, global) {
            Some(value) => format!("# {name} = {value}  # {kind}\n"),
            None => format!("# {name} ({kind}) is too large to show\n"),
        }
    };
    format!("\n[globals]\n{}", globals.iter().map(line).collect::<String>())
}

fn initial_value(object: &Object, global: &Global) -> Option<String> {
    if global.shape.size > MOST_BYTES {
        return None;
    }
    let decode = |bytes: Vec<u8>| {
        let mut json = String::new();
        object.decode(global.shape, &bytes, &mut json);
        json.parse::<Value>().ok()
    };
    let zero = decode(vec![0; global.shape.size as usize])?;
    let mut value = decode(object.initial_value(global))?;
    tidy(&mut value, &zero);
    Some(inline_toml(&value)).filter(|text| text.len() <= MOST_TEXT)
}

fn programs(bytecode: &Bytecode) -> String {
    let programs = &bytecode.object.programs;
    let mut text = String::new();
    let mut has_declared = false;
    for (index, program) in programs.iter().enumerate() {
        let header =
            format!("[programs.{}]  # {}", quote_key(&program.name), one_line(&program.section));
        let is_last_chance = !has_declared && index + 1 == programs.len();
        let table = match example_link(program) {
            None => format!("{header}\n# This type of program can be loaded, but not attached."),
            Some(_) if program.target.is_some() && is_valid(bytecode, program, "[{}]") => {
                format!("{header}\nlinks = [{{}}]")
            }
            Some(link) if is_valid(bytecode, program, "[]") => {
                format!("{header}\n# links = [{{ {link} }}]")
            }
            // It cannot be loaded without a link, but a drop-in has to declare some program.
            Some(link) if is_last_chance => format!("{header}\nlinks = [{{ {link} }}]"),
            Some(link) => format!("# {header}\n# links = [{{ {link} }}]"),
        };
        has_declared |= table.starts_with('[');
        text += &format!("\n{table}\n");
    }
    text
}

/// Asks the validator, so that its rules about sections are not repeated here.
fn is_valid(bytecode: &Bytecode, program: &Program, links: &str) -> bool {
    let text = format!("bytecode = \"-\"\nprograms.{}.links = {links}", quote_key(&program.name));
    let fragments = vec![Fragment::parse(Path::new("trial.toml"), &text)];
    let definition = "trial".parse().ok().and_then(|name| Definition::merge(&name, fragments).ok());
    definition.is_some_and(|definition| {
        let source = definition.source(&Release::new("")).ok().flatten();
        source.is_some_and(|it| Application::bind(&definition, &it, bytecode, unguarded).is_ok())
    })
}

fn maps(object: &Object) -> String {
    let sized = object.declared_maps().filter(|map| map.max_entries > 0);
    sized
        .map(|map| {
            format!(
                "\n# [maps.{}]  # {}\n# max_entries = {}\n",
                quote_key(&map.name),
                map_type_name(map.map_type),
                map.max_entries
            )
        })
        .collect()
}

/// `zero` is what zeros of its type decode as; those that end an array go without saying.
fn tidy(value: &mut Value, zero: &Value) {
    match value {
        Value::Array(items) => {
            items.truncate(
                items.iter().rposition(|item| *item != zero[0]).map_or(1, |last| last + 1),
            );
            items.iter_mut().for_each(|item| tidy(item, &zero[0]));
        }
        Value::Object(table) => table.iter_mut().for_each(|(name, it)| tidy(it, &zero[name])),
        // TOML's integers end at 63 bits.
        _ if let (None, Some(large)) = (value.as_i64(), value.as_u64()) => {
            *value = format!("{large:#x}").into()
        }
        _ => {}
    }
}
