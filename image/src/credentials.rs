//! Logins from an `auth.json`. No message here quotes the file.

use std::{
    collections::BTreeMap,
    env, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bpfapp_api::{
    Paths, Reference,
    file::{self, MAX_DROP_IN_BYTES, unguarded},
};
use serde::Deserialize;
use serde_json::Value;

use crate::Error;

/// It has no `Debug`, so that it cannot be logged.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Credentials {
    auth: String,
    username: String,
    password: String,
    /// An OAuth2 refresh token.
    #[serde(rename = "identitytoken")]
    pub(crate) identity_token: String,
    #[serde(skip)]
    pub(crate) file: PathBuf,
}

impl Credentials {
    /// The login for `image` in `named`, or if none is named, in the first of `usual` that has one.
    pub fn find(
        image: &Reference,
        named: Option<&Path>,
        usual: &[PathBuf],
    ) -> Result<Option<Self>, Error> {
        let is_there = |file: &&PathBuf| file.exists();
        let usual = usual.iter().filter(|_| named.is_none()).filter(is_there);
        for path in named.into_iter().chain(usual.map(PathBuf::as_path)) {
            let unreadable =
                |cause: &str| Error::new(format!("cannot read {}: {cause}", path.display()));
            let bytes = match file::read(path, MAX_DROP_IN_BYTES, unguarded) {
                // The daemon's own are not for whoever runs `bpfappctl`.
                Err(error)
                    if named.is_none() && error.kind() == io::ErrorKind::PermissionDenied =>
                {
                    continue;
                }
                read => read.map_err(|error| unreadable(&error.to_string()))?,
            };
            if let Some(found) = Self::parse(&bytes, image).map_err(|cause| unreadable(&cause))? {
                return Ok(Some(Self { file: path.into(), ..found }));
            }
        }
        Ok(None)
    }

    fn parse(bytes: &[u8], image: &Reference) -> Result<Option<Self>, String> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let mut root: BTreeMap<String, Value> = serde_json::from_slice(bytes)
            .map_err(|error| format!("it is not a JSON object, at line {}", error.line()))?;
        // A `.dockercfg` has the entries at the top.
        let entries = match root.remove("auths") {
            Some(Value::Object(entries)) => entries.into_iter().collect(),
            _ => root,
        };
        let covering = entries.into_iter().filter_map(|(key, entry)| {
            // A key that is a URL stands for the whole registry.
            let key =
                key.split_once("://").map_or(Some(&*key), |(_, url)| url.split('/').next())?;
            let prefix = Reference::prefix(key).ok().filter(|prefix| !prefix.is_empty())?;
            Some((image.left_by(&prefix)?, entry))
        });
        let Some((_, entry)) = covering.min_by_key(|(left, _)| *left) else { return Ok(None) };
        let invalid = || format!("its entry for {} is not a valid login", image.registry);
        let mut found: Self = serde_json::from_value(entry).map_err(|_| invalid())?;
        if !found.auth.is_empty() {
            let pair = BASE64_STANDARD.decode(found.auth.trim()).map_err(|_| invalid())?;
            let pair = String::from_utf8(pair).map_err(|_| invalid())?;
            // `echo user:password | base64` adds a newline.
            let (username, password) =
                pair.trim_end_matches(['\r', '\n']).split_once(':').ok_or_else(invalid)?;
            (found.username, found.password) = (username.into(), password.into());
        }
        let is_empty = found.password.is_empty() && found.identity_token.is_empty();
        Ok((!is_empty).then_some(found))
    }

    /// The user and password, as basic authentication sends them.
    pub(crate) fn encoded(&self) -> String {
        BASE64_STANDARD.encode(format!("{}:{}", self.username, self.password))
    }

    pub(crate) fn secrets(&self) -> [String; 3] {
        [self.encoded(), self.password.clone(), self.identity_token.clone()]
    }
}

/// Where logins are looked for, in order.
pub fn usual_auth_files(paths: &Paths) -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let credential = variable("CREDENTIALS_DIRECTORY").map(|directory| directory.join("auth.json"));
    let mut files = Vec::from_iter(variable("REGISTRY_AUTH_FILE").into_iter().chain(credential));
    files.push(paths.auth_file());
    if paths.is_system() {
        let user = Path::new("/proc/self").metadata().map_or(0, |process| process.uid());
        files.extend(variable("XDG_RUNTIME_DIR").map(|run| run.join("containers/auth.json")));
        files.push(format!("/run/containers/{user}/auth.json").into());
        let in_home = [".config/containers/auth.json", ".docker/config.json"];
        files.extend(env::home_dir().iter().flat_map(|home| in_home.map(|file| home.join(file))));
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login(json: &str) -> Result<Option<String>, String> {
        let found = Credentials::parse(json.as_bytes(), &"example.com/team/a".parse().unwrap())?;
        Ok(found.map(|found| format!("{}:{}", found.username, found.password)))
    }

    #[test]
    fn every_form_of_the_file_gives_the_login() {
        for json in [
            r#"{"auths": {"example.com": {"auth": "dTpwOnE="}}}"#,
            r#"{"auths": {"https://example.com/v1/": {"auth": "dTpwOnEK"}}, "other": 1}"#,
            "\u{feff}{\"EXAMPLE.com:443\": {\"username\": \"u\", \"password\": \"p:q\"}}\r\n",
            r#"{"auths": {"example.com": {"auth": "eDp5"}, "example.com/team": {"auth": "dTpwOnE="},
                          "example.com/team/ab": {"auth": "eDp5"}}}"#,
        ] {
            assert_eq!(login(json), Ok(Some("u:p:q".into())), "{json}");
        }
    }

    #[test]
    fn a_login_goes_to_no_other_registry() {
        for key in ["example.com:5000", "example.co", "com", "", "*", "example.com/other"] {
            assert_eq!(
                login(&format!(r#"{{"auths": {{"{key}": {{"auth": "eDp5"}}}}}}"#)),
                Ok(None)
            );
        }
    }

    #[test]
    fn an_error_quotes_nothing() {
        for json in [
            r#""hunter2""#,
            r#"{"auths": {"example.com": "hunter2"}}"#,
            r#"{"auths": {"example.com": {"auth": "hunter2!"}}}"#,
            r#"{"auths": {"example.com": {"auth": hunter2}}}"#,
        ] {
            assert!(!login(json).unwrap_err().contains("hunter2"));
        }
    }
}
