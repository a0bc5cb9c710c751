//! `bytecode`: where an application's object comes from, on a given kernel.

use std::{ops::Range, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Fault, Origin, Reference, Release,
    tree::{Field, Fields, Node, Value, quote},
};

pub(crate) const KEYS: [&str; 7] =
    ["path", "image", "sha256", "pull", "auth_file", "kernels", "unmatched"];
pub(crate) const MAPPING_KEYS: [&str; 6] =
    ["release", "path", "image", "sha256", "pull", "auth_file"];
const MAX_MAPPINGS: usize = 1024;
pub(crate) const POLICIES: &[(&str, Pull)] =
    &[("always", Pull::Always), ("if-not-present", Pull::IfNotPresent), ("never", Pull::Never)];
/// Whether to skip.
pub(crate) const UNMATCHED: &[(&str, bool)] = &[("fail", false), ("skip", true)];

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub origin: Origin,
    pub place: Place,
    /// What the object's digest must be.
    pub sha256: Option<Digest>,
    /// The kernels that the object is meant for, as a `release`, unless it is meant for all.
    pub for_kernels: Option<String>,
    /// Where its path is written, if that stands for one file whatever the kernel.
    pub(crate) span: Option<Range<usize>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    File(PathBuf),
    Image(Image),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub reference: Reference,
    pub pull: Pull,
    pub auth_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pull {
    Always,
    IfNotPresent,
    Never,
}

impl Source {
    /// `None` if the application is skipped on this kernel. Every mapping is checked.
    pub(crate) fn choose(root: &Node, kernel: &Release) -> Result<Option<Self>, Fault> {
        let node = root.get("bytecode").ok_or_else(|| unnamed(&root.origin))?;
        if !matches!(node.value, Value::Table(_)) {
            return Self::file(node.field("bytecode"), None).map(Some);
        }
        let fields = node.fields("bytecode", &KEYS)?;
        let Some(mappings) = fields.get("kernels") else {
            if let Some(field) = fields.get("unmatched") {
                return Err(field.node.origin.fault("unmatched has no effect without kernels"));
            }
            return Self::read(fields, fields, kernel)?
                .ok_or_else(|| unnamed(&node.origin))
                .map(Some);
        };
        let mut count = 0;
        let matches = mappings.each(|mapping| {
            count += 1;
            if count > MAX_MAPPINGS {
                return Err(mappings.expected(format_args!("at most {MAX_MAPPINGS} mappings")));
            }
            Self::mapped(mapping.node, fields, kernel)
        })?;
        let mapped = matches.into_iter().flatten().next();
        let default = Self::read(
            fields,
            fields,
            &if mapped.is_some() { any_release() } else { kernel.clone() },
        )?;
        let skip = fields.read("unmatched", |field| field.choice(UNMATCHED))?;
        match mapped.or(default) {
            None if skip != Some(true) => Err(mappings.node.origin.fault(format!(
                "no entry of kernels matches {kernel}\n  \
                 add one, or a default path or image, or unmatched = \"skip\""
            ))),
            chosen => Ok(chosen),
        }
    }

    /// `None` if the mapping is for other kernels.
    fn mapped(node: &Node, outer: Fields<'_>, kernel: &Release) -> Result<Option<Self>, Fault> {
        let fields = node.fields("an entry of kernels", &MAPPING_KEYS)?;
        let lacks = |what| node.origin.fault(format!("this entry of kernels has no {what}"));
        let release = fields.get("release").ok_or_else(|| lacks("release"))?;
        let pattern = release.text()?;
        let matches = kernel.matches(pattern).map_err(|cause| release.node.origin.fault(cause))?;
        let any = &any_release();
        let mut source = Self::read(fields, outer, if matches { kernel } else { any })?
            .ok_or_else(|| lacks("path or image"))?;
        source.for_kernels.get_or_insert_with(|| pattern.into());
        Ok(matches.then_some(source))
    }

    /// `outer` is `bytecode` itself, which has the defaults for pulling.
    fn read(
        fields: Fields<'_>,
        outer: Fields<'_>,
        kernel: &Release,
    ) -> Result<Option<Self>, Fault> {
        let inherited = |key| fields.get(key).or(outer.get(key));
        let pull = inherited("pull").map(policy).transpose()?.unwrap_or(Pull::IfNotPresent);
        let auth_file = inherited("auth_file").map(Field::path).transpose()?;
        let sha256 = fields.read("sha256", digest)?;
        let source = match (fields.get("path"), fields.get("image")) {
            (Some(_), Some(image)) => {
                return Err(image.node.origin.fault("give a path or an image, not both"));
            }
            (Some(path), None) => Self::file(path, outer.get("kernels").map(|_| kernel))?,
            (None, Some(image)) => {
                let (name, for_kernels) = expand(image, kernel)?;
                let origin = image.node.origin.clone();
                let reference = name.parse().map_err(|cause| origin.fault(cause))?;
                let place = Place::Image(Image { reference, pull, auth_file });
                Self { origin, place, sha256, for_kernels, span: None }
            }
            (None, None) => {
                let stray = fields.get("sha256").map(|field| &field.node.origin);
                return stray.map_or(Ok(None), |origin| {
                    Err(origin.fault("sha256 pins nothing here\n  put it beside a path or image"))
                });
            }
        };
        Ok(Some(Self { sha256, ..source }))
    }

    /// With no `kernel`, a `$` in the path is only a character.
    fn file(field: Field<'_, '_>, kernel: Option<&Release>) -> Result<Self, Fault> {
        let (path, for_kernels) = match kernel {
            Some(kernel) => expand(field, kernel)?,
            None => (field.text()?.into(), None),
        };
        let origin = field.node.origin.clone();
        let span = for_kernels.is_none().then(|| field.node.span.clone());
        Ok(Self {
            place: Place::File(origin.resolve(&path)),
            origin,
            sha256: None,
            for_kernels,
            span,
        })
    }

    /// The file that `apply` keeps a copy of.
    pub fn fixed_file(&self) -> Option<&PathBuf> {
        match &self.place {
            Place::File(path) => self.span.as_ref().map(|_| path),
            Place::Image(_) => None,
        }
    }

    pub fn image(&self) -> Option<&Image> {
        match &self.place {
            Place::Image(image) => Some(image),
            Place::File(_) => None,
        }
    }
}

/// The value of `bytecode` that names `image`, else `file`, and only `for_kernels`.
pub(crate) fn to_toml(image: Option<&Image>, file: &str, for_kernels: Option<&str>) -> String {
    let mut keys = match image {
        Some(image) => format!("image = {}", quote(&image.reference.to_string())),
        None if for_kernels.is_none() => return quote(file),
        None => format!("path = {}", quote(file)),
    };
    if let Some(path) = image.and_then(|image| image.auth_file.as_ref()) {
        keys += &format!(", auth_file = {}", quote(&path.to_string_lossy()));
    }
    match for_kernels {
        Some(release) => format!("{{ kernels = [{{ release = {}, {keys} }}] }}", quote(release)),
        None => format!("{{ {keys} }}"),
    }
}

/// For checking a name that is meant for other kernels, which this release might make invalid.
fn any_release() -> Release {
    Release::new("1.0.0")
}

/// Also returns the release, if the name depends on it.
fn expand(field: Field<'_, '_>, kernel: &Release) -> Result<(String, Option<String>), Fault> {
    let written = field.text()?;
    let name = kernel.expand(written).map_err(|cause| field.node.origin.fault(cause))?;
    let release = (name != written).then(|| kernel.to_string());
    Ok((name, release))
}

fn policy(field: Field<'_, '_>) -> Result<Pull, Fault> {
    // As Kubernetes spells it.
    if field.text()?.eq_ignore_ascii_case("IfNotPresent") {
        return Ok(Pull::IfNotPresent);
    }
    field.choice(POLICIES)
}

fn digest(field: Field<'_, '_>) -> Result<Digest, Fault> {
    let text = field.text()?.trim();
    let digest = text.strip_prefix("sha256:").unwrap_or(text).parse();
    digest.map_err(|_| field.expected("the 64 hexadecimal digits that sha256sum prints"))
}

fn unnamed(origin: &Origin) -> Fault {
    origin.fault("no bytecode is named\n  add: bytecode = \"NAME.bpf.o\"")
}
