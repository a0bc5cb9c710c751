//! The syntax of an entries file, which has one entry a line.

use std::path::Path;

use serde_json::Value;

use crate::{Fault, Origin, parse_value};

pub enum Line {
    /// A key, and perhaps a value.
    Terms(Value, Option<Value>),
    /// The key and the value of an entry as `map dump --json` prints it.
    Dumped(Value, Value),
}

pub fn for_each(
    path: &Path,
    text: &str,
    mut take: impl FnMut(&Origin, Line) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let text = text.trim_start_matches('\u{feff}');
    // More likely a download that failed than a wish to empty the map.
    if text.trim().is_empty() {
        return Err(Fault::in_file(
            path,
            "the file is empty\n  to declare no entries, leave a # comment in it",
        ));
    }
    let has_line = |bracket| text.lines().any(|line| line.trim() == bracket);
    if text.contains('[') && has_line("[") && !has_line("]") {
        return Err(Fault::in_file(path, "its list has no closing ], so it may have been cut off"));
    }
    let mut origin = Origin { file: path.into(), line: 0 };
    for line in text.lines().map(str::trim) {
        origin.line += 1;
        if line.contains('\r') {
            return Err(origin.fault("its lines end in CR alone\n  save it with LF or CRLF"));
        }
        // The brackets are those of a dump in JSON.
        if matches!(line, "" | "[" | "]" | "[]") || line.starts_with('#') {
            continue;
        }
        let line = match split_line(line).map_err(|cause| origin.fault(cause))? {
            (Value::Object(mut entry), None) if entry.contains_key("key") && entry.len() == 2 => {
                let value = entry.remove("value").or_else(|| entry.remove("values"));
                let value =
                    value.ok_or_else(|| origin.fault("beside \"key\", an entry has \"value\""))?;
                Line::Dumped(entry["key"].take(), value)
            }
            (key, value) => Line::Terms(key, value),
        };
        take(&origin, line)?;
    }
    Ok(())
}

/// `KEY`, or `KEY VALUE` with or without `=`, `:` or `,` between, and perhaps a comment.
fn split_line(line: &str) -> Result<(Value, Option<Value>), String> {
    let (key, rest) = split_term(line);
    // An IPv6 address may end in two colons.
    let key = key
        .strip_suffix(':')
        .filter(|bare| !bare.ends_with(':') || bare.ends_with("::"))
        .unwrap_or(key);
    let rest = rest.trim_start();
    let needs_value = rest.starts_with('=');
    let rest =
        rest.strip_prefix(['=', ',']).or(rest.strip_prefix(": ")).unwrap_or(rest).trim_start();
    let (value, rest) = split_term(rest);
    if needs_value && value.is_empty() {
        return Err("no value follows the =".into());
    }
    match rest.trim_start().trim_start_matches(',').trim_start() {
        rest if rest.is_empty() || rest.starts_with('#') => Ok((parse_value(key), (!value.is_empty()).then(|| parse_value(value)))),
        _ => Err("a line holds one key and one value\n  put text that has spaces in quotes, and a comment after #".into()),
    }
}

/// Splits at the first space, `=`, `,` or `#` outside quotes and brackets.
fn split_term(text: &str) -> (&str, &str) {
    let (mut depth, mut quote, mut escaped) = (0_usize, None, false);
    let is_end = |character: char| {
        match (quote, character) {
            (Some('"'), _) if escaped => escaped = false,
            (Some('"'), '\\') => escaped = true,
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            (None, '"' | '\'') => quote = Some(character),
            (None, '{' | '[') => depth += 1,
            (None, '}' | ']') => depth = depth.saturating_sub(1),
            (None, _) => {
                return depth == 0 && (character.is_whitespace() || "=,#".contains(character));
            }
        }
        false
    };
    text.split_at(text.find(is_end).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::split_line;

    #[test]
    fn a_line_may_be_typed_in_many_ways() {
        for line in [
            "10.0.0.0/8 1",
            "10.0.0.0/8\t1 # why",
            "10.0.0.0/8=1",
            "10.0.0.0/8, 1,",
            "\"10.0.0.0/8\": 1",
            "10.0.0.0/8: 0x1",
        ] {
            assert_eq!(split_line(line), Ok((json!("10.0.0.0/8"), Some(json!(1)))), "{line}");
        }
        assert_eq!(split_line("2001:db8:: ::1"), Ok((json!("2001:db8::"), Some(json!("::1")))));
        assert_eq!(split_line("2001:db8::: 1"), Ok((json!("2001:db8::"), Some(json!(1)))));
        assert_eq!(split_line("53#dns"), Ok((json!(53), None)));
        assert_eq!(
            split_line("{ a = 'x }#' } = [1, 2]"),
            Ok((json!({ "a": "x }#" }), Some(json!([1, 2]))))
        );
        assert!(split_line("10.0.0.1 1 the office").is_err());
    }
}
