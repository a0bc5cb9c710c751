//! An object's BTF: the types as declared (`read`), and what each means for bytes (`layout`).

mod layout;
mod read;

pub(crate) use layout::{Form, Integer, Layout, Style};

use crate::Shape;

pub(crate) type TypeId = u32;

/// The longest chain of typedefs, qualifiers and nested types that is followed.
const MAX_CHAIN: usize = 128;

#[derive(Debug, Default)]
pub(crate) struct Btf {
    /// No name in here needs escaping, in JSON or on a terminal.
    strings: String,
    /// By id; 0 is `void`.
    types: Vec<Type>,
    /// By id.
    layouts: Vec<Layout>,
    members: Vec<Member>,
    constants: Vec<Constant>,
}

/// A range of strings, members or constants.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Debug, Default, Clone, Copy)]
struct Type {
    name: Span,
    /// Zero where it follows from another type.
    size: u32,
    declaration: Declaration,
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) enum Declaration {
    /// `void`, a function, or anything else that says nothing about bytes.
    #[default]
    Other,
    Integer {
        encoding: u32,
    },
    Float,
    Pointer(TypeId),
    Array {
        element: TypeId,
        length: u32,
    },
    Record {
        is_union: bool,
        members: Span,
    },
    Enum {
        signed: bool,
        constants: Span,
    },
    Typedef(TypeId),
    Qualifier(TypeId),
    Variable(TypeId),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Member {
    /// Empty for an anonymous struct or union.
    pub name: Span,
    pub type_id: TypeId,
    pub bit_offset: u32,
    /// The width of a bitfield; zero for other members.
    pub bits: u8,
}

/// A named value of an enum. An enum's constants are sorted by value.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Constant {
    pub name: Span,
    pub value: i128,
}

impl Btf {
    pub fn name(&self, name: Span) -> &str {
        self.strings.get(name.range()).unwrap_or_default()
    }

    pub fn members(&self, members: Span) -> &[Member] {
        &self.members[members.range()]
    }

    pub fn constants(&self, constants: Span) -> &[Constant] {
        &self.constants[constants.range()]
    }

    pub fn layout(&self, id: TypeId) -> Layout {
        self.layouts.get(id as usize).copied().unwrap_or(Layout::opaque(0))
    }

    pub fn shape(&self, id: TypeId) -> Shape {
        Shape { size: self.layout(id).size, type_id: Some(id) }
    }

    fn get(&self, id: TypeId) -> Type {
        self.types.get(id as usize).copied().unwrap_or_default()
    }

    /// What a type is, behind its typedefs and qualifiers.
    pub fn resolve(&self, mut id: TypeId) -> Declaration {
        for _ in 0..MAX_CHAIN {
            match self.get(id).declaration {
                Declaration::Typedef(next) | Declaration::Qualifier(next) => id = next,
                other => return other,
            }
        }
        Declaration::Other
    }

    /// The name and type of each variable.
    pub fn variables(&self) -> impl Iterator<Item = (&str, TypeId)> {
        self.types.iter().filter_map(|ty| match ty.declaration {
            Declaration::Variable(id) => Some((self.name(ty.name), id)),
            _ => None,
        })
    }

    pub fn find(&self, name: &str) -> Option<TypeId> {
        use Declaration::{Enum, Record, Typedef};
        let found = self.types.iter().position(|ty| {
            matches!(ty.declaration, Record { .. } | Enum { .. } | Typedef(_))
                && !ty.name.is_empty()
                && self.name(ty.name) == name
        });
        found.map(|id| id as TypeId)
    }

    /// Visits a record's named members, those of its anonymous members among them, with
    /// offsets from the start of the record. Members of no size hold nothing and are left out.
    pub fn for_each_field(&self, members: Span, bit_offset: u32, visit: &mut impl FnMut(Member)) {
        for member in self.members(members) {
            let layout = self.layout(member.type_id);
            let bit_offset = bit_offset.saturating_add(member.bit_offset);
            if member.name.is_empty() {
                if let Form::Record { members, .. } = layout.form {
                    self.for_each_field(members, bit_offset, visit);
                }
            } else if layout.size > 0 {
                visit(Member { bit_offset, ..*member });
            }
        }
    }

    pub fn fields(&self, members: Span) -> Vec<Member> {
        let mut fields = Vec::new();
        self.for_each_field(members, 0, &mut |field| fields.push(field));
        fields
    }

    /// Adds a record whose members are the variables of a data section, given as name, offset
    /// and shape. They must lie within `size` and must not overlap.
    pub fn add_section(&mut self, size: u32, variables: &[(&str, u32, Shape)]) -> Shape {
        let first = self.members.len();
        for &(name, offset, shape) in variables {
            let type_id = shape.type_id.unwrap_or_else(|| self.add(Layout::opaque(shape.size)));
            let start = self.strings.len();
            self.strings.extend(name.chars().map(|c| if needs_escape(c) { '_' } else { c }));
            let name = Span::new(start, self.strings.len());
            self.members.push(Member { name, type_id, bit_offset: offset * 8, bits: 0 });
        }
        let members = Span::new(first, self.members.len());
        let id = self.add(Layout::new(Form::Record { is_union: false, members }, size));
        self.shape(id)
    }

    fn add(&mut self, layout: Layout) -> TypeId {
        self.types.push(Type::default());
        self.layouts.push(layout);
        (self.types.len() - 1) as TypeId
    }

    /// A type as its source spells it, less qualifiers and Rust's wrappers.
    pub fn spell(&self, mut id: TypeId) -> Option<String> {
        let mut suffix = String::new();
        for _ in 0..MAX_CHAIN {
            let ty = self.get(id);
            let name = self.name(ty.name);
            let keyword = match ty.declaration {
                Declaration::Other | Declaration::Variable(_) => return None,
                Declaration::Qualifier(next) => {
                    id = next;
                    continue;
                }
                Declaration::Array { element, length } => {
                    suffix += &format!("[{length}]");
                    id = element;
                    continue;
                }
                Declaration::Record { is_union, members } => {
                    if let Some(inner) = self.wrapped(ty, members) {
                        id = inner;
                        continue;
                    }
                    if is_union { "union" } else { "struct" }
                }
                Declaration::Enum { .. } => "enum",
                Declaration::Pointer(_) => return Some(format!("pointer{suffix}")),
                Declaration::Integer { .. } | Declaration::Float | Declaration::Typedef(_) => "",
            };
            return Some(format!("{keyword} {name}").trim().to_owned() + &suffix);
        }
        None
    }
}

fn needs_escape(c: char) -> bool {
    c.is_control() || c == '"' || c == '\\'
}
