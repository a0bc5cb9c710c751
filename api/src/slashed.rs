//! A `/regex/`, where a name may also stand.

/// `None` unless `text` stands between slashes. With `whole`, it must match from end to end.
pub fn regex(text: &str, whole: bool) -> Option<Result<regex_lite::Regex, String>> {
    let inner = text.strip_prefix('/')?.strip_suffix('/')?;
    let build = |regex: &str| regex_lite::RegexBuilder::new(regex).size_limit(1 << 16).build();
    let built =
        build(inner).and_then(|it| if whole { build(&format!("^(?:{inner})$")) } else { Ok(it) });
    Some(built.map_err(|error| format!("invalid regex {text:?}: {error}")))
}
