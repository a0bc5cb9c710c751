//! A record as JSON.

use std::sync::Arc;

use bpfapp_api::{Bytecode, log::record_shape};
use bpfapp_object::Shape;

use super::aya_log;

/// The most that the kernel adds to a record in a perf buffer.
const PERF_PADDING: usize = 7;

#[derive(Default)]
pub enum Format {
    #[default]
    Raw,
    Typed(Arc<Bytecode>, Shape),
    AyaLog,
}

impl Format {
    pub fn typed(bytecode: &Arc<Bytecode>, name: &str) -> Result<Self, String> {
        Ok(Self::Typed(bytecode.clone(), record_shape(&bytecode.object, name)?))
    }

    /// Appends the record, and returns the bytes that its type does not cover.
    pub fn decode<'a>(&self, bytes: &'a [u8], padded: bool, json: &mut String) -> &'a [u8] {
        if let Self::Typed(bytecode, shape) = self {
            let size = shape.size as usize;
            let Some((record, rest)) = bytes.split_at_checked(size) else {
                // Programs often send only the part of a last array that is in use.
                let mut whole = bytes.to_vec();
                whole.resize(size, 0);
                bytecode.object.decode_for_reading(*shape, &whole, json);
                return &[];
            };
            bytecode.object.decode_for_reading(*shape, record, json);
            return if padded && rest.len() <= PERF_PADDING { &[] } else { rest };
        }
        let line = matches!(self, Self::AyaLog).then(|| aya_log::parse(bytes)).flatten();
        match line.and_then(|line| serde_json::to_string(&line).ok()) {
            Some(line) => json.push_str(&line),
            None => json.extend(["{\"hex\":\"", &hex::encode(bytes), "\"}"]),
        }
        &[]
    }
}
