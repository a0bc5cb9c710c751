//! Printing, so that text from files and objects stays text.

use std::{
    borrow::Cow,
    fmt::{Display, Write as _},
    io::{self, Write},
};

use anyhow::{Context, Result};

/// Writes to standard output. A reader that has left, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(escape(text).as_bytes());
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

pub fn complain(message: impl Display) {
    to_stderr(&format!("bpfappctl: {message}\n"));
}

pub fn to_stderr(text: &str) {
    // There is nowhere left to report a failure of this.
    let _ = io::stderr().write_all(escape(text).as_bytes());
}

/// Text that has to stay on its line.
pub fn one_line(text: impl Display) -> String {
    escape(&text.to_string()).replace('\n', "\\n")
}

/// Spells out what a terminal would act on, newlines aside. The spelling is one that JSON and
/// TOML strings both read back.
fn escape(text: &str) -> Cow<'_, str> {
    if text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~' | b'\n')) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && character != '\n') {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_json_means_the_same() {
        let text = "é\x1b[2J\x7f\u{9b}\u{202e}\n";
        let json = escape(&serde_json::to_string(text).unwrap()).into_owned();
        assert_eq!(json, r#""é\u001b[2J\u007f\u009b\u202e\n""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
