//! What `daemon.toml` says of registries, and of who must have signed their images.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    Fault, Fragment, Origin, Reference, Registry,
    file::Guard,
    slashed,
    tree::{Field, Fields},
};

/// It holds the contents of the files that the settings name, so it stays whole when they do not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registries {
    pub access: BTreeMap<Registry, Access>,
    /// By the prefix of the images' names.
    pub rules: BTreeMap<String, Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub plain_http: bool,
    pub ca: Option<Contents>,
}

/// An image must have a signature by one of these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub origin: Origin,
    pub keys: Vec<Contents>,
    pub keyless: Option<Keyless>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keyless {
    /// Exact, or a `/regex/` of the whole.
    pub identity: String,
    pub issuer: String,
    pub trust_root: Contents,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub path: PathBuf,
    pub text: String,
}

impl Registries {
    pub(crate) fn read(settings: Fields<'_>, guard: Guard) -> Result<Self, Fault> {
        Ok(Self {
            access: by_name(settings, "registries", str::parse, |it| Access::read(it, guard))?,
            rules: by_name(settings, "signatures", Reference::prefix, |it| Rule::read(it, guard))?,
        })
    }

    /// The rule with the longest prefix.
    pub fn rule_for(&self, image: &Reference) -> Option<&Rule> {
        let covering =
            self.rules.iter().filter_map(|(prefix, rule)| Some((image.left_by(prefix)?, rule)));
        covering.min_by_key(|(left, _)| *left).map(|(_, rule)| rule)
    }
}

/// Reads a table of tables, whose names `spell` brings to one spelling.
fn by_name<K: Ord, V>(
    settings: Fields<'_>,
    key: &str,
    spell: impl Fn(&str) -> Result<K, String>,
    read: impl Fn(Field<'_, '_>) -> Result<V, Fault>,
) -> Result<BTreeMap<K, V>, Fault> {
    let mut all = BTreeMap::new();
    for (name, node) in settings.read(key, Field::table)?.into_iter().flatten() {
        let spelled = spell(name).map_err(|cause| {
            node.origin.fault(format!(
                "{name:?} in {key}: {cause}\n  put the name in quotes, as in [{key}.\"example.com\"]"
            ))
        })?;
        if all.insert(spelled, read(node.field(name))?).is_some() {
            return Err(node
                .origin
                .fault(format!("{name:?} is in {key} under another spelling too")));
        }
    }
    Ok(all)
}

impl Access {
    fn read(field: Field<'_, '_>, guard: Guard) -> Result<Self, Fault> {
        let fields = field.node.fields("a registry", &["plain_http", "ca_file"])?;
        Ok(Self {
            plain_http: fields.read("plain_http", Field::boolean)?.unwrap_or(false),
            ca: fields.read("ca_file", |file| Contents::read(file, guard))?,
        })
    }
}

impl Rule {
    fn read(field: Field<'_, '_>, guard: Guard) -> Result<Self, Fault> {
        let origin = field.node.origin.clone();
        let fields = field.node.fields("a rule", &["keys", "identity", "issuer", "trust_root"])?;
        let keys = fields.read("keys", |keys| keys.each(|key| Contents::read(key, guard)))?;
        let keys = keys.unwrap_or_default();
        let keyless = match ["identity", "issuer", "trust_root"].map(|key| fields.get(key)) {
            [Some(identity), Some(issuer), Some(trust_root)] => {
                if let Some(Err(cause)) = slashed::regex(identity.text()?, true) {
                    return Err(identity.node.origin.fault(cause));
                }
                Some(Keyless {
                    identity: identity.text()?.into(),
                    issuer: issuer.text()?.into(),
                    trust_root: Contents::read(trust_root, guard)?,
                })
            }
            [None, None, None] if !keys.is_empty() => None,
            _ => {
                return Err(
                    origin.fault("this rule needs keys, or all of identity, issuer and trust_root")
                );
            }
        };
        Ok(Self { origin, keys, keyless })
    }
}

impl Keyless {
    pub fn accepts(&self, identity: &str) -> bool {
        match slashed::regex(&self.identity, true) {
            Some(regex) => regex.is_ok_and(|regex| regex.is_match(identity)),
            None => self.identity == identity,
        }
    }
}

impl Contents {
    fn read(field: Field<'_, '_>, guard: Guard) -> Result<Self, Fault> {
        let path = field.path()?;
        let text = Fragment::read_text(&path, guard).map_err(|it| field.node.origin.fault(it))?;
        Ok(Self { path, text: text.trim_start_matches('\u{feff}').into() })
    }
}
