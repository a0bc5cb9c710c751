//! `on_change = "copy"`.

use std::{collections::HashSet, io};

use bpfapp_object::{Object, Shape};
use serde_json::Value;

use super::TypedMap;

impl TypedMap<'_> {
    /// Copies the entries of `old` but for the `unwanted` keys. Where the layouts differ, fields go by name.
    pub fn copy_from(&self, old: &TypedMap<'_>, unwanted: &HashSet<&[u8]>) -> io::Result<()> {
        let (from, to) = (old.codec, self.codec);
        if from.per_cpu != to.per_cpu {
            return Err(io::Error::other("only one of the two has a value for each CPU"));
        }
        let key = Conversion::new((from.object, from.key), (to.object, to.key))?;
        let value = Conversion::new((from.object, from.value), (to.object, to.value))?;
        old.raw.for_each(|old_key, values| {
            // An array that shrinks may drop the slots that were never used.
            if unwanted.contains(old_key)
                || (self.raw.is_array() && values.iter().all(|byte| *byte == 0))
            {
                return Ok(());
            }
            let new_key = key.apply(old_key)?;
            if key.pattern.is_some() && !self.raw.is_array() && self.raw.get(&new_key)?.is_some() {
                return Err(io::Error::other("two keys would become one"));
            }
            let values = values.chunks(old.raw.value_size()).map(|old| value.apply(old));
            self.raw.set(&new_key, &values.collect::<io::Result<Vec<_>>>()?.concat())
        })
    }
}

struct Conversion<'a> {
    from: (&'a Object, Shape),
    to: (&'a Object, Shape),
    /// A value of the new type, which shows its fields; none if the bytes can stay as they are.
    pattern: Option<Value>,
}

impl<'a> Conversion<'a> {
    fn new(from: (&'a Object, Shape), to: (&'a Object, Shape)) -> io::Result<Self> {
        let same = to.0.layout_changes("", to.1, from.0, from.1).is_empty();
        let pattern = (!same).then(|| decode(to, &vec![0; to.1.size as usize])).transpose()?;
        Ok(Self { from, to, pattern })
    }

    fn apply(&self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let Some(pattern) = &self.pattern else {
            return Ok(bytes.to_vec());
        };
        let mut value = decode(self.from, bytes)?;
        drop_removed_fields(&mut value, pattern);
        self.to.0.encode(self.to.1, &value).map_err(io::Error::other)
    }
}

fn decode((object, shape): (&Object, Shape), bytes: &[u8]) -> io::Result<Value> {
    let mut json = String::new();
    object.decode(shape, bytes, &mut json);
    Ok(serde_json::from_str(&json)?)
}

fn drop_removed_fields(value: &mut Value, pattern: &Value) {
    match (value, pattern) {
        // Raw bytes have no fields to go by.
        (Value::Object(fields), _) if fields.contains_key("hex") && fields.len() == 1 => {}
        (Value::Object(fields), Value::Object(known)) => fields.retain(|name, field| {
            known.get(name).inspect(|pattern| drop_removed_fields(field, pattern)).is_some()
        }),
        (Value::Array(items), Value::Array(known)) => {
            items.iter_mut().zip(known).for_each(|(item, known)| drop_removed_fields(item, known));
        }
        _ => {}
    }
}
