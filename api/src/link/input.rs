//! The keys that the links of several hooks have in common.

use bpfapp_object::{Kind, Object, map_type_name};

use crate::{
    Fault, Origin,
    fault::choices,
    tree::{Field, Fields},
};

/// A link's table, beside what the program's section already says.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub origin: &'a Origin,
    pub fields: Fields<'a>,
    pub kind: &'a Kind,
    pub object: &'a Object,
    pub section_target: Option<&'a str>,
}

impl Input<'_> {
    pub fn needs(self, key: &str, example: &str) -> Fault {
        self.origin.fault(format!(
            "this link needs `{key}`, since the program's section does not give it\n  \
             add: {key} = \"{example}\""
        ))
    }

    /// One of a hook's sides. A program was verified for the one that its section names.
    pub fn side<const N: usize>(
        self,
        key: &str,
        sides: [&'static str; N],
    ) -> Result<&'static str, Fault> {
        let in_section = sides.into_iter().find(|side| self.section_target == Some(side));
        let declared = self.fields.read(key, |field| {
            let side = field.choice(&sides.map(|side| (side, side)))?;
            match in_section.filter(|fixed| *fixed != side) {
                Some(fixed) => {
                    Err(field.expected(format!("{fixed:?}, as the program's section says")))
                }
                None => Ok(side),
            }
        })?;
        declared.or(in_section).ok_or_else(|| self.needs(key, sides[0]))
    }

    /// The link's names and globs of functions, or else the one `in_section`.
    pub fn patterns(self, in_section: Option<&str>, example: &str) -> Result<Vec<String>, Fault> {
        let pattern = |field: Field<'_, '_>| match field.text()? {
            text if !text.is_empty() && glob::Pattern::new(text).is_ok() => Ok(text.to_owned()),
            _ => Err(field.expected(format!("a function's name, or a glob such as {example:?}"))),
        };
        let declared = self.fields.read("function", |field| field.each(pattern))?;
        let patterns = declared.unwrap_or_else(|| Vec::from_iter(in_section.map(String::from)));
        if patterns.is_empty() { Err(self.needs("function", example)) } else { Ok(patterns) }
    }

    /// One of the object's maps, of a type that `fits`.
    pub fn map(self, fits: impl Fn(&str) -> bool) -> Result<String, Fault> {
        let maps = self.object.maps.iter().filter(|map| fits(map_type_name(map.map_type)));
        let names: Vec<_> = maps.map(|map| map.name.as_str()).collect();
        let declared = self.fields.read("map", |field| match field.text()? {
            name if names.contains(&name) => Ok(name.to_owned()),
            _ => {
                Err(field.expected(format!("a map of the object that fits ({})", choices(&names))))
            }
        })?;
        declared.ok_or_else(|| self.needs("map", names.first().unwrap_or(&"NAME")))
    }

    /// The link's function and offset, or else those of `in_section`: `FUNCTION[+OFFSET]`.
    pub fn location(
        self,
        in_section: Option<&str>,
    ) -> Result<(Option<String>, Option<u64>), Fault> {
        let offset = self.fields.read("offset", |field| field.integer(0, u64::from(u32::MAX)))?;
        let function = self.fields.read("function", |field| match field.text()?.trim() {
            name if name.is_empty() || name.contains(char::is_control) => {
                Err(field.expected("a function's name"))
            }
            name => Ok(name.to_owned()),
        })?;
        let (None, Some(in_section)) = (&function, in_section) else {
            return Ok((function, offset));
        };
        let (function, in_section) = in_section.split_once('+').unwrap_or((in_section, "0"));
        let in_section = match in_section.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => in_section.parse(),
        };
        let in_section = in_section.map_err(|_| self.needs("function", "NAME"))?;
        Ok((Some(function.to_owned()), offset.or(Some(in_section))))
    }
}
