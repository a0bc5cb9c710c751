//! Maps as metrics: the key gives the labels and the value the numbers.

use std::{collections::BTreeMap, io};

use bpfapp_api::{
    members,
    metric::{Metric, MetricKind, WHOLE_KEY},
};
use bpfapp_object::Object;
use serde_json::Value;

use super::page::{Family, Page, labels};
use crate::{context::Context, maps::TypedMap, version::Version};

/// Labels that we or Prometheus set.
const RESERVED: [&str; 6] = ["application", "map", "le", "quantile", "job", "instance"];

/// What the entries with the same labels add up to.
#[derive(Default)]
struct Sums {
    entries: u64,
    /// By the member of the value.
    numbers: BTreeMap<String, f64>,
    /// By upper bound.
    buckets: BTreeMap<u64, f64>,
}

/// Adds the maps of one application, which has its own allowance of series.
pub fn add(page: &mut Page, version: &Version, context: &Context) {
    let application = version.application();
    let (mut room, mut bytecode) = (context.settings().metrics_max_series as usize, None);
    for (name, options) in &application.maps {
        let Some(metric) = &options.metric else { continue };
        let bytecode = bytecode.get_or_insert_with(|| context.store.bytecode(application.bytecode));
        let own = labels([("application", &*application.name), ("map", name)]);
        let source = bytecode.as_ref().ok().and_then(|bytecode| {
            let (object, id) = (&bytecode.object, version.maps.get(name)?.id);
            Some((object, TypedMap::open(id, object, object.map(name)?).ok()?))
        });
        let omitted = source.and_then(|(object, map)| {
            let (all, unread) = read(&map, object, metric, &own, room).ok()?;
            let help = metric.help.clone().filter(|help| !help.trim().is_empty());
            let help = help.unwrap_or_else(|| format!("The eBPF map {name}."));
            Some(unread + write(page, metric, &help, all, &mut room)?)
        });
        let help = "1 if the map could not be read, or its name is that of another type of metric.";
        page.add("bpfapp_metric_failed", MetricKind::Gauge, help, &own, omitted.is_none().into());
        let help = "Entries of the map that are left out, over metrics_max_series.";
        let omitted = omitted.unwrap_or(0) as f64;
        page.add("bpfapp_metric_omitted_entries", MetricKind::Gauge, help, &own, omitted);
    }
}

/// The sums for at most `room` sets of labels, and how many entries had others.
fn read(
    map: &TypedMap<'_>,
    object: &Object,
    metric: &Metric,
    own_labels: &str,
    room: usize,
) -> io::Result<(BTreeMap<String, Sums>, u64)> {
    let (mut all, mut omitted) = (BTreeMap::<_, Sums>::new(), 0);
    map.raw.for_each(|key, values| {
        // Only a bucket's entry can belong to labels that have been seen.
        if all.len() >= room && metric.bucket.is_none() {
            omitted += 1;
            return Ok(());
        }
        let (labels, bucket) = split_key(map.key_members(key), metric, own_labels);
        if all.len() >= room && !all.contains_key(&labels) {
            omitted += 1;
            return Ok(());
        }
        let sums = all.entry(labels).or_default();
        sums.entries += 1;
        for value in values.chunks(map.raw.value_size().max(1)) {
            for (member, value) in members::of(object, map.codec.value, value) {
                sums.add(metric, bucket, member, &value);
            }
        }
        Ok(())
    })?;
    Ok((all, omitted))
}

/// The labels of a key, and the upper bound of its bucket if it has one.
fn split_key(key: Vec<(String, Value)>, metric: &Metric, own: &str) -> (String, Option<u64>) {
    let (mut pairs, mut bucket) = (Vec::<(String, String)>::new(), None);
    for (member, value) in key {
        let member = if member.is_empty() { WHOLE_KEY } else { &member };
        if metric.bucket.as_deref() == Some(member) {
            let number = value.as_u64().unwrap_or(0);
            bucket = Some(if metric.bounds { number } else { upper_bound(number) });
            continue;
        }
        let mut name = members::identifier(member);
        while RESERVED.contains(&&*name)
            || !name.starts_with(|first: char| first.is_ascii_alphabetic())
            || pairs.iter().any(|(other, _)| *other == name)
        {
            name.insert_str(0, "key_");
        }
        pairs.push((name, members::text(value)));
    }
    let labels = labels(pairs.iter().map(|(name, value)| (&**name, &**value)));
    (if labels.is_empty() { own.into() } else { format!("{own},{labels}") }, bucket)
}

/// Slot N counts the values whose logarithm, rounded down, is N.
fn upper_bound(slot: u64) -> u64 {
    u64::MAX >> 63_u64.saturating_sub(slot)
}

impl Sums {
    fn add(&mut self, metric: &Metric, bucket: Option<u64>, member: String, value: &Value) {
        match (metric.kind, bucket, value.as_f64()) {
            (MetricKind::Histogram, Some(bound), Some(count)) => {
                *self.buckets.entry(bound).or_default() += count;
            }
            (MetricKind::Histogram, None, _) => {
                let counts = value.as_array().into_iter().flatten().filter_map(Value::as_f64);
                for (slot, count) in (0..).zip(counts) {
                    *self.buckets.entry(upper_bound(slot)).or_default() += count;
                }
            }
            (_, _, Some(number)) => {
                *self.numbers.entry(members::identifier(&member)).or_default() += number;
            }
            _ => {}
        }
    }

    /// Every bucket up to the highest in use, since a quantile is interpolated from the one below.
    fn fill_gaps(&mut self, metric: &Metric) {
        let highest = self.buckets.range(..u64::MAX).next_back().map_or(0, |(bound, _)| *bound);
        let bounds = (0..63).map(|slot| if metric.bounds { 1 << slot } else { upper_bound(slot) });
        for bound in bounds.take_while(|bound| *bound < highest) {
            self.buckets.entry(bound).or_default();
        }
    }

    fn write_histogram(&self, family: &mut Family, labels: &str) {
        let mut total = 0.0;
        for (bound, count) in &self.buckets {
            total += count;
            if *bound != u64::MAX {
                family.add("_bucket", &format!("{labels},le=\"{bound}\""), total);
            }
        }
        family.add("_bucket", &format!("{labels},le=\"+Inf\""), total);
        family.add("_count", labels, total);
    }
}

/// Returns how many entries found no room, or `None` if the name is taken.
fn write(
    page: &mut Page,
    metric: &Metric,
    help: &str,
    all: BTreeMap<String, Sums>,
    room: &mut usize,
) -> Option<u64> {
    let (mut omitted, is_histogram) = (0, metric.kind == MetricKind::Histogram);
    for (labels, mut sums) in all {
        sums.fill_gaps(metric);
        let series = if is_histogram { sums.buckets.len() + 2 } else { sums.numbers.len() };
        let Some(left) = room.checked_sub(series) else {
            omitted += sums.entries;
            continue;
        };
        *room = left;
        if is_histogram {
            sums.write_histogram(page.family(&metric.name, metric.kind, help)?, &labels);
        }
        for (member, number) in sums.numbers {
            let separator = if member.is_empty() { "" } else { "_" };
            let suffix = if metric.kind == MetricKind::Counter { "_total" } else { "" };
            let name = format!("{}{separator}{member}{suffix}", metric.name);
            page.family(&name, metric.kind, help)?.add("", &labels, number);
        }
    }
    Some(omitted)
}
