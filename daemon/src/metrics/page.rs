//! Prometheus's text format, in which all samples of one metric stand together.

use std::{collections::BTreeMap, fmt::Write};

use bpfapp_api::metric::MetricKind;

const HISTOGRAM_SUFFIXES: [&str; 3] = ["_bucket", "_count", "_sum"];

#[derive(Default)]
pub struct Page(BTreeMap<String, Family>);

pub struct Family {
    kind: MetricKind,
    name: String,
    text: String,
}

impl Page {
    pub fn add(&mut self, name: &str, kind: MetricKind, help: &str, labels: &str, value: f64) {
        if let Some(family) = self.family(name, kind, help) {
            family.add("", labels, value);
        }
    }

    /// `None` if a metric of another kind has the name.
    pub fn family(&mut self, name: &str, kind: MetricKind, help: &str) -> Option<&mut Family> {
        let is_histogram =
            |name: &str| self.0.get(name).is_some_and(|other| other.kind == MetricKind::Histogram);
        let clashes = HISTOGRAM_SUFFIXES.iter().any(|suffix| {
            name.strip_suffix(suffix).is_some_and(is_histogram)
                || (kind == MetricKind::Histogram
                    && self.0.contains_key(&format!("{name}{suffix}")))
        });
        if clashes {
            return None;
        }
        let family = self.0.entry(name.into()).or_insert_with(|| {
            let help = help.replace('\\', "\\\\").replace('\n', "\\n");
            let word = format!("{kind:?}").to_lowercase();
            let text = format!("# HELP {name} {help}\n# TYPE {name} {word}\n");
            Family { kind, name: name.into(), text }
        });
        Some(family).filter(|family| family.kind == kind)
    }

    pub fn finish(self) -> String {
        self.0.into_values().map(|family| family.text).collect()
    }
}

impl Family {
    pub fn add(&mut self, suffix: &str, labels: &str, value: f64) {
        let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
        let _ = writeln!(self.text, "{}{suffix}{open}{labels}{close} {value}", self.name);
    }
}

/// What goes between a sample's braces.
pub fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = pairs.into_iter().map(|(name, value)| {
        let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        format!("{name}=\"{value}\"")
    });
    pairs.collect::<Vec<_>>().join(",")
}
