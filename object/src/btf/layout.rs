//! What each type means for bytes, worked out once.
//!
//! A type that is circular, too deep, larger than what holds it, or far more intricate than its
//! size explains becomes [`Form::Opaque`]. So code that walks a layout needs no limits of its own.

use super::{Btf, Declaration, MAX_CHAIN, Member, Span, Type, TypeId};
use crate::MAX_VALUE_SIZE;

const MAX_DEPTH: u8 = 32;
const MAX_FIELDS: u32 = 8192;

const ENCODING_SIGNED: u32 = 1 << 24;
const ENCODING_CHAR: u32 = 2 << 24;
const ENCODING_BOOL: u32 = 4 << 24;

/// Rust's generic types that add nothing to the bytes of what they hold.
const WRAPPERS: &[&str] = &[
    "Atomic",
    "Cell",
    "Global",
    "ManuallyDrop",
    "MaybeDangling",
    "MaybeUninit",
    "SyncUnsafeCell",
    "UnsafeCell",
    "Wrapping",
];

#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    pub form: Form,
    pub size: u32,
    /// How deeply arrays and records nest in it.
    depth: u8,
    /// The fields at every depth, an array's element counting once.
    fields: u32,
    /// The steps that it takes to decode.
    steps: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// Bytes of no known meaning.
    Opaque,
    /// 1, 2, 4, 8 or 16 bytes.
    Integer(Integer),
    /// 4 or 8 bytes.
    Float,
    Array {
        element: TypeId,
        length: u32,
    },
    Record {
        is_union: bool,
        members: Span,
    },
    /// `struct in_addr` or `struct in6_addr`.
    Address {
        members: Span,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Integer {
    pub signed: bool,
    pub style: Style,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Style {
    Plain,
    /// In network byte order.
    Network,
    Char,
    Bool,
    Pointer,
    Enum(Span),
}

impl Layout {
    pub(super) const fn new(form: Form, size: u32) -> Self {
        Self { form, size, depth: 0, fields: 1, steps: size as u64 + 1 }
    }

    pub const fn opaque(size: u32) -> Self {
        Self::new(Form::Opaque, size)
    }

    fn integer(size: u32, signed: bool, style: Style) -> Self {
        match size {
            1 | 2 | 4 | 8 | 16 => Self::new(Form::Integer(Integer { signed, style }), size),
            _ => Self::opaque(size),
        }
    }

    fn or_opaque(self) -> Self {
        let is_tame = self.size <= MAX_VALUE_SIZE
            && self.depth <= MAX_DEPTH
            && self.fields <= MAX_FIELDS
            && self.steps <= 64 * u64::from(self.size) + 256;
        if is_tame { self } else { Self::opaque(self.size) }
    }
}

impl Btf {
    pub(super) fn lay_out(&mut self) {
        self.layouts = vec![Layout::opaque(0); self.types.len()];
        let mut visited = vec![false; self.types.len()];
        for id in 0..self.types.len() {
            self.visit(id as TypeId, &mut visited, 0);
        }
    }

    /// A layout is only ever built from finished ones, so no cycle survives: this gives
    /// `None` for a type that is still being worked out, which makes its user opaque.
    fn visit(&mut self, id: TypeId, visited: &mut [bool], chain: usize) -> Option<Layout> {
        if !std::mem::replace(visited.get_mut(id as usize)?, true) && chain < MAX_CHAIN {
            let index = id as usize;
            self.layouts[index] = UNFINISHED;
            self.layouts[index] = self.compute(id, visited, chain + 1);
        }
        Some(self.layout(id)).filter(|layout| layout.steps != UNFINISHED.steps)
    }

    fn compute(&mut self, id: TypeId, visited: &mut [bool], chain: usize) -> Layout {
        let ty = self.get(id);
        let layout =
            match ty.declaration {
                Declaration::Other | Declaration::Variable(_) => None,
                Declaration::Integer { encoding } => {
                    let style = if encoding & ENCODING_BOOL != 0 {
                        Style::Bool
                    } else if ty.size == 1
                        && (encoding & ENCODING_CHAR != 0 || self.name(ty.name) == "char")
                    {
                        Style::Char
                    } else {
                        Style::Plain
                    };
                    Some(Layout::integer(ty.size, encoding & ENCODING_SIGNED != 0, style))
                }
                Declaration::Float => {
                    matches!(ty.size, 4 | 8).then(|| Layout::new(Form::Float, ty.size))
                }
                Declaration::Pointer(_) => Some(Layout::integer(8, false, Style::Pointer)),
                Declaration::Enum { signed, constants } => {
                    Some(Layout::integer(ty.size, signed, Style::Enum(constants)))
                }
                Declaration::Qualifier(target) => self.visit(target, visited, chain),
                Declaration::Typedef(target) => self.visit(target, visited, chain).map(|layout| {
                    match (self.name(ty.name), layout.form) {
                        ("__be16" | "__be32" | "__be64", Form::Integer(_)) => {
                            Layout::integer(layout.size, false, Style::Network)
                        }
                        _ => layout,
                    }
                }),
                Declaration::Array { element, length } => {
                    self.visit(element, visited, chain).map(|inner| Layout {
                        form: Form::Array { element, length },
                        size: inner.size.saturating_mul(length),
                        depth: inner.depth + 1,
                        fields: inner.fields + 1,
                        steps: inner.steps.saturating_mul(length.into()).saturating_add(1),
                    })
                }
                Declaration::Record { is_union, members } => {
                    self.record(ty, is_union, members, visited, chain)
                }
            };
        layout.map_or(Layout::opaque(ty.size), Layout::or_opaque)
    }

    fn record(
        &mut self,
        ty: Type,
        is_union: bool,
        members: Span,
        visited: &mut [bool],
        chain: usize,
    ) -> Option<Layout> {
        // bpf-linker leaves no members in a Rust enum that carries data.
        if members.is_empty() {
            return None;
        }
        let form = match (self.name(ty.name), ty.size) {
            ("in_addr", 4) | ("in6_addr", 16) => Form::Address { members },
            _ => Form::Record { is_union, members },
        };
        let mut layout = Layout { steps: 1, ..Layout::new(form, ty.size) };
        for index in members.range() {
            let inner = self.visit(self.members[index].type_id, visited, chain)?;
            self.members[index] = self.place(self.members[index], inner, ty.size)?;
            layout.depth = layout.depth.max(inner.depth + 1);
            layout.fields += inner.fields;
            layout.steps += inner.steps;
        }
        Some(self.wrapped(ty, members).map_or(layout, |inner| self.layout(inner)))
    }

    /// Checks that a member lies within its record, and settles whether it is a bitfield.
    fn place(&self, mut member: Member, layout: Layout, record_size: u32) -> Option<Member> {
        // Older BTF has a bitfield's width and offset in its integer type.
        if member.bits == 0
            && let Declaration::Integer { encoding } = self.resolve(member.type_id)
            && (encoding & 0xff) < layout.size.saturating_mul(8)
        {
            member.bits = encoding as u8;
            member.bit_offset = member.bit_offset.checked_add((encoding >> 16) & 0xff)?;
        }
        let full_width = u64::from(layout.size) * 8;
        let is_aligned = member.bit_offset.is_multiple_of(8);
        if is_aligned && u64::from(member.bits) == full_width {
            member.bits = 0;
        }
        let width = match (u64::from(member.bits), layout.form) {
            (0, _) if is_aligned => full_width,
            (bits @ 1.., Form::Integer(_)) if bits <= full_width => bits,
            _ => return None,
        };
        (u64::from(member.bit_offset) + width <= u64::from(record_size) * 8).then_some(member)
    }

    /// The type inside a Rust wrapper such as `Global<T>`, an atomic or a newtype.
    pub(super) fn wrapped(&self, ty: Type, members: Span) -> Option<TypeId> {
        let mut sized =
            self.members(members).iter().filter(|member| self.layout(member.type_id).size > 0);
        let (Some(only), None) = (sized.next(), sized.next()) else {
            return None;
        };
        let (name, field) = (self.name(ty.name), self.name(only.name));
        // bpf-linker writes `<` as `_3C_`.
        let generic = name.split_once('<').or_else(|| name.split_once("_3C_"));
        let is_wrapper = field == "__0"
            || (field == "v" && name.starts_with("Atomic"))
            || generic.is_some_and(|(base, _)| WRAPPERS.contains(&base));
        (is_wrapper && only.bits == 0 && self.layout(only.type_id).size == ty.size)
            .then_some(only.type_id)
    }
}

/// Marks a type that is being worked out. Every finished layout takes at least one step.
const UNFINISHED: Layout = Layout { steps: 0, ..Layout::opaque(0) };
