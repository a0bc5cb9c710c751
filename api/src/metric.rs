//! `metric` under `[maps.NAME]`: a map that Prometheus sees.

use bpfapp_object::{Map, Object, Shape, map_type_name};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Fault, members, tree::Field};

const MAP_TYPES: &[&str] =
    &["hash", "array", "percpu_hash", "percpu_array", "lru_hash", "lru_percpu_hash", "lpm_trie"];
pub(crate) const KEYS: &[&str] = &["type", "name", "help", "bucket", "bounds"];
pub(crate) const KINDS: &[(&str, MetricKind)] = &[
    ("counter", MetricKind::Counter),
    ("gauge", MetricKind::Gauge),
    ("histogram", MetricKind::Histogram),
];
const MAX_ENTRY_SIZE: u32 = 64 << 10;
/// What a key that is not a struct is called.
pub const WHOLE_KEY: &str = "key";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metric {
    pub kind: MetricKind,
    /// With no `_total`.
    pub name: String,
    pub help: Option<String>,
    /// The member of the key that numbers a histogram's buckets; none if the value lists them.
    pub bucket: Option<String>,
    /// That member is the bucket's upper bound, not its number.
    pub bounds: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MetricKind {
    Counter,
    Gauge,
    Histogram,
}

impl Metric {
    pub(crate) fn read(field: Field<'_, '_>, object: &Object, map: &Map) -> Result<Self, Fault> {
        let fault = |cause: &str| {
            field.node.origin.fault(format!("map {} cannot be this metric: {cause}", map.name))
        };
        let map_type = map_type_name(map.map_type);
        if !MAP_TYPES.contains(&map_type) {
            return Err(fault(&format!("it is a {map_type}, not a hash, an array or a trie")));
        }
        if map.key.size.max(map.value.size) > MAX_ENTRY_SIZE {
            return Err(fault(&format!("its entries are larger than {MAX_ENTRY_SIZE} bytes")));
        }
        let name = format!("ebpf_{}", members::identifier(&map.name));
        let mut metric =
            Self { kind: MetricKind::Counter, name, help: None, bucket: None, bounds: false };
        if field.text().is_ok() {
            metric.kind = field.choice(KINDS)?;
        } else {
            let fields = field.node.fields("a metric", KEYS)?;
            let kind = fields.read("type", |field| field.choice(KINDS))?;
            metric.kind = kind.ok_or_else(|| fault("it has no type\n  add type = \"counter\""))?;
            metric.name = fields.read("name", read_name)?.unwrap_or(metric.name);
            metric.help = fields.read("help", Field::text)?.map(Into::into);
            metric.bucket = fields.read("bucket", Field::text)?.map(Into::into);
            metric.bounds = fields.read("bounds", Field::boolean)?.unwrap_or(false);
        }
        if let Some(bare) = metric.name.strip_suffix("_total") {
            metric.name = bare.into();
        }
        let blank = |shape: Shape| members::of(object, shape, &vec![0; shape.size as usize]);
        metric.fit(&blank(map.key), &blank(map.value)).map_err(fault)?;
        Ok(metric)
    }

    /// Checks it against the members of a key and of a value, and finds a histogram's buckets.
    fn fit(
        &mut self,
        key: &[(String, Value)],
        value: &[(String, Value)],
    ) -> Result<(), &'static str> {
        let numbers = value.iter().filter(|(_, value)| value.is_number()).count();
        if self.kind != MetricKind::Histogram {
            return match numbers {
                _ if self.bucket.is_some() || self.bounds => Err("only a histogram has buckets"),
                0 => Err("its value holds no number"),
                _ => Ok(()),
            };
        }
        let lists = value.iter().filter(|(_, value)| value[0].is_number()).count();
        if lists == 1 && self.bucket.is_none() && !self.bounds {
            return Ok(());
        }
        if numbers != 1 {
            return Err("a histogram's value is one number, or has one array of numbers");
        }
        let names = key.iter().filter(|(_, value)| value.is_number());
        let mut names = names.map(|(name, _)| if name.is_empty() { WHOLE_KEY } else { name });
        let found = names.find(|name| match &self.bucket {
            Some(bucket) => bucket == name,
            None => key.len() == 1 || matches!(*name, "bucket" | "slot"),
        });
        let missing = "its key has no such number for the bucket\n  name one with bucket = \"…\"";
        self.bucket = Some(found.ok_or(missing)?.into());
        Ok(())
    }
}

fn read_name(field: Field<'_, '_>) -> Result<String, Fault> {
    let name = field.text()?;
    let is_valid = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !["bpfapp", "process"].contains(&name.split('_').next().unwrap_or_default());
    is_valid.then(|| name.into()).ok_or_else(|| {
        field.expected("a letter and then letters, digits and _, not bpfapp_… or process_…")
    })
}
