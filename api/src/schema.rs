//! The JSON schema of drop-ins and overrides, for editors.
//!
//! Its keys and choices are the parser's own lists. This file adds only a type and a sentence for
//! each key, and a test fails for a key that has none.

use std::collections::BTreeSet;

use bpfapp_object::Kind;
use serde_json::{Map, Value, json};

use crate::{
    application, definition,
    link::{hooks::Hook, kernel, namespace, network},
    log, maps, metric, source, table,
};

/// What a key takes, and what it means.
type Meaning = Option<(Value, &'static str)>;

pub fn schema() -> Value {
    let mut schema = table_of(&definition::KEYS, drop_in_key);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "bpfapp drop-in".into();
    // Another crate of the build may have switched serde_json to the order of insertion.
    schema.sort_all_objects();
    schema
}

fn drop_in_key(key: &str) -> Meaning {
    Some(match key {
        "description" => (text(), "Text for the status."),
        "enable" => (flag(), "false unloads the application, maps included."),
        "bytecode" => (
            either([text(), table_of(&source::KEYS, bytecode_key)]),
            "The object's path, or a table that says where it comes from.",
        ),
        "auto_attach" => (flag(), "Also attach each program whose section names its target."),
        "globals" => (by_name(anything()), "Values for the object's global variables."),
        "programs" => (
            by_name(table_of(application::PROGRAM_KEYS, program_key)),
            "The programs to load, by their functions' names.",
        ),
        "maps" => (by_name(table_of(maps::KEYS, map_key)), "More about the object's maps."),
        "rolled_back" => (flag(), "Written by rollback: overrides count only for enable."),
        _ => return None,
    })
}

fn bytecode_key(key: &str) -> Meaning {
    Some(match key {
        "path" => (text(), "The object file. A relative path starts at this file."),
        "image" => (text(), "REGISTRY/NAME, with :TAG, @sha256:HEX or both."),
        "sha256" => (
            json!({ "type": "string", "pattern": "^(sha256:)?[0-9a-fA-F]{64}$" }),
            "What sha256sum must print for the object.",
        ),
        "pull" => (choice(names(source::POLICIES)), "When to ask the registry."),
        "auth_file" => (text(), "The auth.json to take the login from."),
        "kernels" => (
            one_or_list(requiring("release", table_of(&source::MAPPING_KEYS, bytecode_key))),
            "An object for each kernel; the first match counts.",
        ),
        "release" => (text(), "What uname -r prints, or a /regex/ for it."),
        "unmatched" => (choice(names(source::UNMATCHED)), "What to do on a kernel with no object."),
        _ => return None,
    })
}

fn program_key(key: &str) -> Meaning {
    Some(match key {
        "links" => (one_or_list(link()), "Where to attach it."),
        "load_for" => (
            text(),
            "The target that an fentry program, or the like, is loaded for while it has no links.",
        ),
        "type" => (
            one_or_list(choice(Kind::KNOWN.iter().map(Kind::as_str))),
            "The types that it may have in the object.",
        ),
        _ => return None,
    })
}

/// Only the object knows a program's kind, so a link passes if its keys suit some kind.
fn link() -> Value {
    let by_kind: BTreeSet<_> =
        Kind::KNOWN.iter().filter_map(Hook::of).map(|hook| hook.keys).collect();
    let all: Vec<_> = by_kind.iter().flatten().copied().collect();
    let mut link = table_of(&all, link_key);
    link["anyOf"] =
        by_kind.iter().map(|keys| json!({ "propertyNames": { "enum": keys } })).collect();
    link
}

fn link_key(key: &str) -> Meaning {
    Some(match key {
        "interface" => (one_or_list(text()), "A name, a glob or a /regex/."),
        "exclude" => (one_or_list(text()), "Interfaces to leave out."),
        "primary" => (flag(), "The interface of the default route."),
        "netns" => (text(), "A name from ip netns, or the path of a namespace."),
        "priority" => (integer(i32::MIN, i32::MAX), "Lower runs first."),
        "proceed_on" => (
            one_or_list(choice(names(network::XDP_VERDICTS).chain(names(network::TC_VERDICTS)))),
            "The verdicts after which the next program on the hook runs.",
        ),
        "mode" => (
            choice(names(network::MODES)),
            "XDP's mode; native by default, where the driver allows.",
        ),
        "direction" => (choice(names(network::DIRECTIONS)), "Which packets the program sees."),
        "name" => (text(), "A tracepoint, an LSM hook or a system call."),
        "function" => {
            (one_or_list(text()), "The function to probe; for a multi-probe, names and globs.")
        }
        "offset" => (integer(0, u32::MAX), "Bytes from the function's start, or else the file's."),
        "target" => (text(), "The file to probe: a path, or the name of a library or command."),
        "probe" => (text(), "A USDT probe, as PROVIDER:NAME."),
        "pid" => (integer(1, i32::MAX), "The one process to probe."),
        "unit" => (text(), "A systemd unit."),
        "cgroup" => (text(), "A path from the root of the cgroup tree."),
        "container" => (text(), "A container's id, or at least its first 12 digits."),
        "pod" => (text(), "A Kubernetes pod's UID."),
        "event" => {
            (choice(names(kernel::PERF_EVENTS)), "The event to sample; cpu-clock by default.")
        }
        "frequency" => (json!({ "type": "integer", "minimum": 1 }), "Samples a second."),
        "period" => (json!({ "type": "integer", "minimum": 1 }), "Events to a sample."),
        "family" => (choice(names(&namespace::FAMILIES)), "The protocol of a netfilter hook."),
        "hook" => (
            choice(names(&namespace::HOOKS).chain(network::SK_SKB_HOOKS)),
            "The hook of a netfilter or sk_skb program.",
        ),
        "map" => (text(), "The map of sockets to attach to, or the map that an iterator walks."),
        "optional" => (flag(), "Having no target, or one that this kernel lacks, is no fault."),
        _ => return None,
    })
}

fn map_key(key: &str) -> Meaning {
    Some(match key {
        "max_entries" => (integer(1, u32::MAX), "Its size, in place of the object's."),
        "on_change" => (
            choice(names(maps::ON_CHANGE)),
            "What an upgrade may do if its definition has changed.",
        ),
        "from" => (text(), "The map to share: APP, or APP/MAP."),
        "entries" => (
            one_or_list(requiring("key", table_of(table::ENTRY_KEYS, entry_key))),
            "Entries to keep in it.",
        ),
        "entries_file" => (text(), "A file with one entry a line."),
        "default_value" => (anything(), "The value of an entry that gives none."),
        "log" => (
            either([flag(), text(), table_of(log::KEYS, log_key)]),
            "Sends a buffer's records to the journal: true, or their type's name.",
        ),
        "metric" => (
            either([
                choice(names(metric::KINDS)),
                requiring("type", table_of(metric::KEYS, metric_key)),
            ]),
            "Shows the map to Prometheus.",
        ),
        "optional" => (flag(), "An object that has no such map is no fault."),
        _ => return None,
    })
}

fn entry_key(key: &str) -> Meaning {
    matches!(key, "key" | "value").then(|| (anything(), "Converted by the object's BTF."))
}

fn log_key(key: &str) -> Meaning {
    Some(match key {
        "type" => (text(), "The records' type in the object."),
        "rate" => (integer(1, log::MAX_RATE), "Records a second."),
        "force" => (flag(), "Read even if another process does."),
        _ => return None,
    })
}

fn metric_key(key: &str) -> Meaning {
    Some(match key {
        "type" => (choice(names(metric::KINDS)), "The metric's type."),
        "name" => (text(), "The metric's name; ebpf_MAP by default."),
        "help" => (text(), "The metric's help text."),
        "bucket" => (text(), "The member of the key that numbers a histogram's slots."),
        "bounds" => (flag(), "That number is the slot's upper bound."),
        _ => return None,
    })
}

fn table_of(keys: &[&str], meaning: fn(&str) -> Meaning) -> Value {
    let property = |key| {
        meaning(key).map_or_else(anything, |(mut schema, description)| {
            schema["description"] = description.into();
            schema
        })
    };
    let properties: Map<_, _> = keys.iter().map(|&key| (key.into(), property(key))).collect();
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn requiring(key: &str, mut table: Value) -> Value {
    table["required"] = json!([key]);
    table
}

fn by_name(each: Value) -> Value {
    json!({ "type": "object", "additionalProperties": each })
}

fn one_or_list(item: Value) -> Value {
    either([json!({ "type": "array", "items": item }), item])
}

/// Of an `anyOf`, an editor says only that no form fits. So forms of different types become one
/// schema, whose keywords each bear on one type. That cannot be done with `enum`, which bears on all.
fn either<const N: usize>(forms: [Value; N]) -> Value {
    if forms.iter().any(|form| form.get("enum").is_some()) {
        return json!({ "anyOf": forms.as_slice() });
    }
    let mut merged: Map<_, _> = forms
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(keyword, value)| (keyword.clone(), value.clone()))
        .collect();
    merged["type"] = forms.iter().map(|form| form["type"].clone()).collect();
    merged.into()
}

fn names<T>(choices: &[(&'static str, T)]) -> impl Iterator<Item = &'static str> {
    choices.iter().map(|(name, _)| *name)
}

fn choice(names: impl Iterator<Item = &'static str>) -> Value {
    json!({ "enum": names.collect::<BTreeSet<_>>() })
}

fn integer(least: impl Into<i64>, most: impl Into<i64>) -> Value {
    json!({ "type": "integer", "minimum": least.into(), "maximum": most.into() })
}

fn text() -> Value {
    json!({ "type": "string" })
}

fn flag() -> Value {
    json!({ "type": "boolean" })
}

fn anything() -> Value {
    json!({})
}
