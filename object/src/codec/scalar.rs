//! Reads numbers, booleans and enum names from values, and words the errors.

use std::num::IntErrorKind;

use serde_json::Value;

use crate::btf::{Btf, Integer, Style};
use crate::{ValueError, choices};

/// Holds any `i128` and any `u128`.
#[derive(Clone, Copy)]
pub(super) struct Number {
    pub negative: bool,
    magnitude: u128,
}

impl From<i128> for Number {
    fn from(value: i128) -> Self {
        Self { negative: value < 0, magnitude: value.unsigned_abs() }
    }
}

impl Number {
    /// A whole number, or text of one in decimal or after `0x`, `0o` or `0b`.
    pub fn read(value: &Value) -> Result<Option<Self>, ValueError> {
        let text = match value {
            Value::Number(number) => return Ok(number.as_i128().map(Self::from)),
            Value::String(text) => text,
            _ => return Ok(None),
        };
        let unsigned = text.strip_prefix('-');
        let digits = unsigned.unwrap_or(text);
        let (radix, digits) = match digits.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => (16, digits),
            Some(("0o", digits)) => (8, digits),
            Some(("0b", digits)) => (2, digits),
            _ => (10, digits),
        };
        match u128::from_str_radix(&digits.replace('_', ""), radix) {
            Ok(magnitude) => {
                Ok(Some(Self { negative: unsigned.is_some() && magnitude > 0, magnitude }))
            }
            Err(error) if *error.kind() == IntErrorKind::PosOverflow => Err(ValueError::new(
                format!("{} is beyond 128 bits; give a smaller number", quote(text)),
            )),
            Err(_) => Ok(None),
        }
    }

    /// The number in two's complement, if it fits `bits`, which is 1 to 128.
    pub fn fit(self, signed: bool, bits: u32) -> Result<u128, ValueError> {
        let all = u128::MAX >> (128 - bits);
        let (lowest, highest) = if signed { (all / 2 + 1, all / 2) } else { (0, all) };
        let Self { negative, magnitude } = self;
        if magnitude <= if negative { lowest } else { highest } {
            return Ok(if negative { magnitude.wrapping_neg() } else { magnitude });
        }
        let minus = |wanted| if wanted { "-" } else { "" };
        Err(ValueError::new(format!(
            "{}{magnitude} does not fit {} {bits}-bit integer; give {}{lowest} to {highest}",
            minus(negative),
            if signed { "a signed" } else { "an unsigned" },
            minus(signed),
        )))
    }
}

/// The bits that `value` stands for in an integer, boolean or enum of `bits`.
pub(super) fn integer(
    btf: &Btf,
    integer: Integer,
    bits: u32,
    value: &Value,
) -> Result<u128, ValueError> {
    let number = match value {
        // C code often keeps a flag in a byte or a bit.
        &Value::Bool(flag)
            if integer.style == Style::Bool
                || (integer.style == Style::Plain && matches!(bits, 1 | 8)) =>
        {
            return Ok(flag.into());
        }
        _ => Number::read(value)?,
    };
    let number = match (integer.style, number) {
        (Style::Bool, _) => {
            return number
                .and_then(|number| number.fit(false, 1).ok())
                .ok_or_else(|| mismatch(value, "true or false"));
        }
        (_, Some(number)) => number,
        (Style::Enum(constants), None) => {
            let constants = btf.constants(constants);
            match constants.iter().find(|constant| value.as_str() == Some(btf.name(constant.name)))
            {
                Some(constant) => Number::from(constant.value),
                None => {
                    let names = choices(constants.iter().map(|constant| btf.name(constant.name)));
                    return Err(ValueError::new(format!(
                        "{} is not a value of this enum; it has: {names}",
                        show(value)
                    )));
                }
            }
        }
        (_, None) => return Err(mismatch(value, "a whole number")),
    };
    number.fit(integer.signed, bits)
}

pub(super) fn mismatch(value: &Value, wanted: &str) -> ValueError {
    ValueError::new(format!("{} does not suit this type; give {wanted}", show(value)))
}

fn show(value: &Value) -> String {
    match value {
        Value::Array(_) => "an array".to_owned(),
        Value::Object(_) => "a table".to_owned(),
        Value::String(text) => quote(text),
        other => other.to_string(),
    }
}

/// Quotes text for a message, cut short if it is long.
pub(super) fn quote(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
