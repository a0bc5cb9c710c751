//! `init`: a starter drop-in for an object.

use std::path::Path;

use anyhow::Result;
use bpfapp_api::{Application, Bytecode, Definition, Fragment, Release, file::unguarded};
use bpfapp_object::{Global, Kind, Object, Program, map_type_name};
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
        let (name, kind) = (key(&global.name), object.describe(global.shape));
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
    Some(toml(&decode(object.initial_value(global))?, &zero)).filter(|text| text.len() <= MOST_TEXT)
}

fn programs(bytecode: &Bytecode) -> String {
    let programs = &bytecode.object.programs;
    let mut text = String::new();
    let mut has_declared = false;
    for (index, program) in programs.iter().enumerate() {
        let header = format!("[programs.{}]  # {}", key(&program.name), one_line(&program.section));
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
    let text = format!("bytecode = \"-\"\nprograms.{}.links = {links}", key(&program.name));
    let fragments = vec![Fragment::parse(Path::new("trial.toml"), &text)];
    let definition = "trial".parse().ok().and_then(|name| Definition::merge(&name, fragments).ok());
    definition.is_some_and(|definition| {
        let source = definition.source(&Release::new("")).ok().flatten();
        source.is_some_and(|it| Application::bind(&definition, &it, bytecode, unguarded).is_ok())
    })
}

fn example_link(program: &Program) -> Option<&'static str> {
    use Kind::*;
    Some(match (&program.kind, program.target.as_deref()) {
        (Xdp | Netkit, _) | (Tc, Some("ingress" | "egress")) => r#"interface = "eth0""#,
        (Tc, _) => r#"interface = "eth0", direction = "ingress""#,
        (Tracepoint, _) => r#"name = "CATEGORY/NAME""#,
        (RawTracepoint | BtfTracepoint | Lsm | Ksyscall | Kretsyscall, _) => r#"name = "NAME""#,
        (Kprobe | Kretprobe | KprobeMulti | KretprobeMulti | Fentry | Fexit | FmodRet, _) => {
            r#"function = "FUNCTION""#
        }
        (Uprobe | Uretprobe | UprobeMulti | UretprobeMulti, _) => {
            r#"target = "libc", function = "FUNCTION""#
        }
        (Usdt, _) => r#"target = "libc", probe = "PROVIDER:NAME""#,
        (PerfEvent, _) => r#"event = "cpu-clock", frequency = 99"#,
        (CgroupSkb, None | Some("skb")) => r#"unit = "NAME.service", direction = "egress""#,
        (CgroupSkb | CgroupSock | CgroupSockAddr | CgroupSockopt, _)
        | (CgroupSysctl | CgroupDevice | SockOps, _) => r#"unit = "NAME.service""#,
        (Netfilter, _) => r#"family = "ipv4", hook = "input""#,
        (SkSkb, None) => r#"map = "MAP", hook = "verdict""#,
        (SkMsg | SkSkb | Iterator, _) => r#"map = "MAP""#,
        (SkLookup | FlowDissector | StructOps, _) => "",
        (Other(_), _) => return None,
    })
}

fn maps(object: &Object) -> String {
    let sized = object.declared_maps().filter(|map| map.max_entries > 0);
    sized
        .map(|map| {
            format!(
                "\n# [maps.{}]  # {}\n# max_entries = {}\n",
                key(&map.name),
                map_type_name(map.map_type),
                map.max_entries
            )
        })
        .collect()
}

/// A value as inline TOML. `zero` is what zeros of its type decode as; those that end an array
/// go without saying.
fn toml(value: &Value, zero: &Value) -> String {
    match value {
        Value::Array(items) => {
            let zero = &zero[0];
            let length = items.iter().rposition(|item| item != zero).map_or(1, |last| last + 1);
            let items: Vec<_> = items.iter().take(length).map(|item| toml(item, zero)).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(table) => {
            let pair = |(name, value): (&String, _)| {
                format!("{} = {}", key(name), toml(value, &zero[name]))
            };
            format!("{{ {} }}", table.iter().map(pair).collect::<Vec<_>>().join(", "))
        }
        // TOML's integers end at 63 bits.
        Value::Number(number)
            if !number.is_i64()
                && let Some(large) = number.as_u64() =>
        {
            format!("\"{large:#x}\"")
        }
        other => other.to_string(),
    }
}

fn key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_bare { name.into() } else { quote(name) }
}

/// A JSON string is also a TOML string.
fn quote(text: &str) -> String {
    one_line(Value::from(text))
}
