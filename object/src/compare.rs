//! Compares the layouts of two types, which may be from different objects.

use std::collections::{HashMap, HashSet};

use crate::btf::{Btf, Form, Layout, Member, Span, Style};
use crate::byte_count;

const MAX_LINES: usize = 40;

/// Fields and enum values looked at before giving up. The largest real types need thousands.
const MAX_STEPS: usize = 1 << 20;

pub(crate) fn changes(label: &str, old: (&Btf, Layout), new: (&Btf, Layout)) -> Vec<String> {
    let mut comparison =
        Comparison { old: old.0, new: new.0, lines: Vec::new(), same: HashSet::new(), steps: 0 };
    if !comparison.inspect(label, old.1, new.1) {
        let (was, now) = (outline(old.0, old.1), outline(new.0, new.1));
        comparison.lines.push(format!("{label}: {was} is now {now}"));
    }
    let mut lines = comparison.lines;
    if lines.len() > MAX_LINES {
        lines.truncate(MAX_LINES);
        lines.push(format!("{label}: more fields differ"));
    } else if comparison.steps > MAX_STEPS {
        lines.push(format!("{label}: the type is too intricate to compare"));
    }
    lines
}

struct Comparison<'a> {
    old: &'a Btf,
    new: &'a Btf,
    lines: Vec<String>,
    /// Pairs of records whose fields were found to be the same.
    same: HashSet<(Span, Span)>,
    steps: usize,
}

impl Comparison<'_> {
    /// Notes the differences inside two types. Returns false if the caller has to report them
    /// as a whole, because they are of different sorts or nothing inside explains their sizes.
    fn inspect(&mut self, path: &str, old: Layout, new: Layout) -> bool {
        use Form::{Address, Array, Float, Integer, Opaque, Record};
        if self.lines.len() > MAX_LINES || self.steps > MAX_STEPS {
            return true;
        }
        let before = self.lines.len();
        match (old.form, new.form) {
            (Opaque, _) | (_, Opaque) | (Float, Float) => {}
            (Integer(was), Integer(now)) => match (was.style, now.style) {
                _ if old.size != new.size => return false,
                (Style::Enum(was), Style::Enum(now)) => self.constants(path, was, now),
                (Style::Plain | Style::Char, Style::Plain | Style::Char) => {
                    return was.signed == now.signed;
                }
                _ => return was == now,
            },
            (Array { element: was, length: old_length }, Array { element: now, length }) => {
                let path = format!("{path}[]");
                return self.inspect(&path, self.old.layout(was), self.new.layout(now))
                    && old_length == length;
            }
            (
                Record { members: was, .. } | Address { members: was },
                Record { members: now, .. } | Address { members: now },
            ) => {
                if !self.same.contains(&(was, now)) {
                    self.fields(path, was, now);
                    if self.lines.len() == before {
                        self.same.insert((was, now));
                    }
                }
            }
            _ => return false,
        }
        old.size == new.size || self.lines.len() > before
    }

    fn fields(&mut self, path: &str, old_members: Span, new_members: Span) {
        let (old, new) = (self.old, self.new);
        let (old_fields, new_fields) = (old.fields(old_members), new.fields(new_members));
        self.steps += old_fields.len() + new_fields.len();
        let mut unmatched: HashMap<_, Vec<_>> = HashMap::new();
        // A name can repeat: statics from several source files share a section.
        for field in old_fields.iter().rev() {
            unmatched.entry(old.name(field.name)).or_default().push(field);
        }
        for now in &new_fields {
            let name = new.name(now.name);
            let path = format!("{path}.{name}");
            let Some(was) = unmatched.get_mut(name).and_then(Vec::pop) else {
                self.lines.push(format!("{path}: {} is new", placed(new, now)));
                continue;
            };
            let is_alike = self.inspect(&path, old.layout(was.type_id), new.layout(now.type_id));
            if !is_alike || (was.bit_offset, was.bits) != (now.bit_offset, now.bits) {
                self.lines.push(format!(
                    "{path}: {} is now {}",
                    placed(old, was),
                    placed(new, now)
                ));
            }
        }
        for was in &old_fields {
            let name = old.name(was.name);
            if let Some(was) = unmatched.get_mut(name).and_then(Vec::pop) {
                self.lines.push(format!("{path}.{name}: {} is gone", placed(old, was)));
            }
        }
    }

    fn constants(&mut self, path: &str, old: Span, new: Span) {
        let (old, new) = (self.old.constants(old), self.new.constants(new));
        self.steps += old.len() + new.len();
        let values: HashMap<_, _> = new.iter().map(|c| (self.new.name(c.name), c.value)).collect();
        // In damaged BTF a name can repeat.
        let kept: HashSet<_> = new.iter().map(|c| (self.new.name(c.name), c.value)).collect();
        for constant in old {
            let (name, was) = (self.old.name(constant.name), constant.value);
            match values.get(name) {
                _ if kept.contains(&(name, was)) => {}
                Some(now) => self.lines.push(format!("{path}: {name} = {was} is now {now}")),
                None => self.lines.push(format!("{path}: {name} = {was} is gone")),
            }
            if self.lines.len() > MAX_LINES {
                return;
            }
        }
    }
}

fn placed(btf: &Btf, field: &Member) -> String {
    let outline = outline(btf, btf.layout(field.type_id));
    match field.bits {
        0 => format!("{outline} at {}", field.bit_offset / 8),
        bits => format!("{outline}:{bits} at bit {}", field.bit_offset),
    }
}

/// A type by its structure alone.
fn outline(btf: &Btf, mut layout: Layout) -> String {
    let mut lengths = String::new();
    loop {
        let bits = u64::from(layout.size) * 8;
        let bytes = || byte_count(layout.size as usize);
        let base = match layout.form {
            Form::Array { element, length } => {
                lengths += &format!("[{length}]");
                layout = btf.layout(element);
                continue;
            }
            Form::Opaque => bytes(),
            Form::Float => format!("f{bits}"),
            Form::Record { is_union: true, .. } => format!("union({})", bytes()),
            Form::Record { .. } | Form::Address { .. } => format!("struct({})", bytes()),
            Form::Integer(integer) => match integer.style {
                Style::Plain => format!("{}{bits}", if integer.signed { 's' } else { 'u' }),
                Style::Network => format!("be{bits}"),
                Style::Enum(_) => format!("enum{bits}"),
                Style::Char if integer.signed => "char".to_owned(),
                Style::Char => "u8".to_owned(),
                Style::Bool => "bool".to_owned(),
                Style::Pointer => "pointer".to_owned(),
            },
        };
        return base + &lengths;
    }
}
