//! The name of an image in a registry.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Digest;

const MAX_NAME_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;
const FORM: &str = "write REGISTRY/NAME, with :TAG or @sha256:HEX if need be";

/// `REGISTRY/REPOSITORY[:TAG][@sha256:HEX]` in one spelling, so that no other evades a rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Reference {
    pub registry: Registry,
    pub repository: String,
    pub tag: Option<String>,
    /// Where there is one, the tag is only a label.
    pub digest: Option<Digest>,
}

impl Reference {
    /// The registry and the repository.
    pub fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }

    #[must_use]
    pub fn at(&self, digest: Digest) -> Self {
        Self { digest: Some(digest), ..self.clone() }
    }

    /// What the registry is asked for.
    pub fn version(&self) -> String {
        self.digest.map(Digest::to_oci).or(self.tag.clone()).unwrap_or_default()
    }

    /// If `prefix` is the name, or whole parts of it from its start, how much of the name it leaves.
    /// An empty one covers all.
    pub fn left_by(&self, prefix: &str) -> Option<usize> {
        let name = self.name();
        let short = self.repository.strip_prefix(HUB_OWN).filter(|_| self.registry.0 == HUB);
        let short = short.map(|repository| format!("{HUB}/{repository}"));
        let rest = name.strip_prefix(prefix).or((short.as_deref() == Some(prefix)).then_some(""))?;
        (prefix.is_empty() || rest.is_empty() || rest.starts_with('/')).then_some(rest.len())
    }

    /// The spelling of `REGISTRY[/PATH]` that [`Self::left_by`] takes.
    pub fn prefix(text: &str) -> Result<String, String> {
        let text = text.trim().trim_end_matches("/*").trim_end_matches('/');
        match text.split_once('/') {
            None if matches!(text, "" | "*") => Ok(String::new()),
            None => Ok(text.parse::<Registry>()?.to_string()),
            Some((registry, path)) if is_repository(path) => {
                Ok(format!("{}/{path}", registry.parse::<Registry>()?))
            }
            Some(_) => Err("write REGISTRY or REGISTRY/PATH, with no scheme and no tag".into()),
        }
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let text = text.strip_prefix("docker://").or(text.strip_prefix("oci://")).unwrap_or(text);
        let (rest, digest) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
        // Not quoted, since what stands before such an @ is a password.
        if digest.is_some_and(|digest| !digest.starts_with("sha") || digest.contains(['/', '@'])) {
            return Err("in an image's name, only sha256:HEX may follow an @\n  \
                        credentials go in an auth.json"
                .into());
        }
        let invalid = |cause: &str| {
            let shown: String = text.chars().take(MAX_NAME_BYTES).collect();
            format!("{shown:?} cannot name an image: {cause}\n  {FORM}")
        };
        if rest.contains("://") {
            return Err(invalid("it has a scheme"));
        }
        let (registry, path) =
            rest.split_once('/').ok_or_else(|| invalid("it names no registry"))?;
        let registry: Registry = registry.parse().map_err(|cause: String| invalid(&cause))?;
        let (repository, tag) = path.split_once(':').map_or((path, None), |(a, b)| (a, Some(b)));
        if !is_repository(repository) {
            return Err(invalid("a name has up to 255 small letters, digits and . _ - /"));
        }
        if tag.is_some_and(|tag| !is_tag(tag)) {
            return Err(invalid("a tag has up to 128 letters, digits and . _ -"));
        }
        let digest = digest.map(Digest::from_oci).transpose().map_err(|cause| invalid(&cause))?;
        let implied = if registry.0 == HUB && !repository.contains('/') { HUB_OWN } else { "" };
        Ok(Self {
            registry,
            repository: format!("{implied}{repository}"),
            tag: tag.or(digest.is_none().then_some("latest")).map(String::from),
            digest,
        })
    }
}

fn is_repository(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|c| is_plain(c) || "._-".contains(c))
    };
    text.len() <= MAX_NAME_BYTES && text.split('/').all(is_part)
}

fn is_tag(text: &str) -> bool {
    (1..=MAX_TAG_BYTES).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.chars().all(is_tag_character)
}

pub(crate) fn is_tag_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{}", digest.to_oci()))
    }
}

impl TryFrom<String> for Reference {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Reference> for String {
    fn from(reference: Reference) -> Self {
        reference.to_string()
    }
}

/// The one registry whose name is not its address.
const HUB: &str = "docker.io";
/// Where it has the images whose names have one part.
const HUB_OWN: &str = "library/";
const HUB_ADDRESS: &str = "registry-1.docker.io";

/// `HOST[:PORT]`, in lower case and without HTTPS's own port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Registry(String);

impl Registry {
    pub fn address(&self) -> &str {
        if self.0 == HUB { HUB_ADDRESS } else { &self.0 }
    }

    pub fn is_loopback(&self) -> bool {
        let host = split_port(&self.0).0.trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

fn split_port(text: &str) -> (&str, Option<&str>) {
    let split = text.rsplit_once(':').filter(|_| !text.ends_with(']'));
    split.map_or((text, None), |(host, port)| (host, Some(port)))
}

impl FromStr for Registry {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, port) = split_port(text);
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let host = match bracketed.map(str::parse::<std::net::Ipv6Addr>) {
            Some(Ok(address)) => format!("[{address}]"),
            None if host.len() <= MAX_NAME_BYTES && host.split('.').all(is_label) => host,
            _ => return Err("its registry is not a host's name or address".into()),
        };
        let port: Option<u16> =
            port.map(str::parse).transpose().map_err(|_| "its port is not a number")?;
        Ok(Self(match (&*host, port) {
            ("index.docker.io" | HUB_ADDRESS, None | Some(443)) => HUB.into(),
            (_, None) if !host.contains(['.', ':']) && host != "localhost" => {
                return Err("it names no registry, which has a dot or a port".into());
            }
            (_, None) => host,
            (_, Some(443)) if host.contains(['.', ':']) => host,
            (_, Some(port)) => format!("{host}:{port}"),
        }))
    }
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn parse(text: &str) -> Reference {
        text.parse().unwrap()
    }

    #[test]
    fn all_spellings_of_an_image_fall_under_the_same_rules() {
        for text in
            ["example.com/a/b", " oci://EXAMPLE.com.:443/a/b:latest", "example.com:0443/a/b"]
        {
            let reference = parse(text);
            assert_eq!(reference.to_string(), "example.com/a/b:latest");
            for (prefix, covers) in [
                ("*", true),
                ("Example.com:443", true),
                ("example.com/a/", true),
                ("example.com/a/*", true),
                ("example.com/a/b", true),
                ("example.co", false),
                ("example.com/a/b/c", false),
                ("example.com:5000", false),
            ] {
                assert_eq!(
                    reference.left_by(&Reference::prefix(prefix).unwrap()).is_some(),
                    covers
                );
            }
        }
        assert_eq!(parse("example.com/ab").left_by("example.com/a"), None);
        for name in ["a", "library/a"] {
            assert_eq!(parse(&format!("{HUB}/{name}")).left_by(&format!("{HUB}/a")), Some(0));
        }
        assert!(Reference::prefix("example.com/a:v1").is_err());
        assert!(Reference::prefix("https://example.com").is_err());
    }

    #[test]
    fn only_loopback_is_loopback() {
        for (host, expected) in [
            ("localhost:5000", true),
            ("127.0.0.9", true),
            ("[::1]:80", true),
            ("[0::1]", true),
            ("127.0.0.1.example.com", false),
            ("localhost.example.com", false),
        ] {
            assert_eq!(parse(&format!("{host}/a")).registry.is_loopback(), expected, "{host}");
        }
    }

    #[test]
    fn a_bad_name_says_why_and_shows_no_password() {
        for (text, cause) in [
            ("firewall:v1", "no registry"),
            ("team/firewall", "no registry"),
            ("https://example.com/a", "scheme"),
            ("example.com/Team", "small letters"),
            ("example.com/a/../b", "small letters"),
            ("example.com/a:v1?x", "a tag"),
            ("example.com/a@sha256:12", "64 hexadecimal"),
            ("user:hunter2@example.com/a", "auth.json"),
            ("user:hunter2@sha.example.com/a", "auth.json"),
        ] {
            let message = text.parse::<Reference>().unwrap_err();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn a_name_reads_back_as_itself(
            text in r"(a|A\.b\.?|\[::1\]|localhost)(:(443|80))?/[a-b./_]{1,5}(:[a-b.]{0,2})?"
        ) {
            if let Ok(reference) = text.parse::<Reference>() {
                prop_assert_eq!(reference.to_string().parse(), Ok(reference));
            }
        }
    }
}
