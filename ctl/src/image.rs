//! The commands that talk to a registry themselves, with the caller's credentials.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use bpfapp_api::{Bytecode, Paths, Reference, Settings, file::unguarded};
use bpfapp_image::{Client, Credentials, Provenance, Pulled, image_architecture, usual_auth_files};
use bpfapp_object::map_type_name;
use serde_json::json;

use crate::{
    Outcome,
    cli::Target,
    files,
    output::{one_line, print},
    progress,
};

/// An image that has been pulled into memory.
pub struct Fetched {
    pub bytecode: Bytecode,
    provenance: Provenance,
    architectures: Vec<String>,
    /// Who has signed it, if a rule demands a signature.
    signer: Option<String>,
}

fn connect<'a>(
    paths: &Paths,
    image: &Reference,
    auth_file: Option<&Path>,
    progress: &'a dyn Fn(u64, u64),
) -> Result<(Client<'a>, Settings)> {
    let settings = Settings::read(&paths.settings(), unguarded)?;
    let credentials = Credentials::find(image, auth_file, &usual_auth_files(paths))?;
    Ok((Client::connect(image, &settings.registries, credentials, progress)?, settings))
}

pub fn fetch(
    paths: &Paths,
    image: &Reference,
    auth_file: Option<&Path>,
    architecture: &str,
) -> Result<Fetched> {
    let fetch = || {
        let bar = progress::bar(&image.to_string());
        let advance = |received, size| progress::advance(&bar, received, size);
        let (mut client, settings) = connect(paths, image, auth_file, &advance)?;
        let rule = settings.registries.rule_for(image);
        let Pulled { object, provenance, architectures } = client.pull(architecture, rule)?;
        let signer = rule.map(|rule| provenance.verify(rule)).transpose()?;
        let bytecode = Bytecode::parse(provenance.file_name.clone().into(), object)?;
        anyhow::Ok(Fetched { bytecode, provenance, architectures, signer })
    };
    fetch().with_context(|| format!("cannot pull {image}"))
}

pub fn inspect(
    paths: &Paths,
    target: &Target,
    architecture: Option<&str>,
    json: bool,
) -> Result<Outcome> {
    let image = target.reference()?;
    let architecture = architecture.map_or(bpfapp_image::architecture(), image_architecture);
    let Fetched { bytecode, provenance, architectures, signer } =
        fetch(paths, &image, target.auth_file.as_deref(), architecture)?;
    let (image, object) = (image.at(provenance.digest).to_string(), &bytecode.object);
    let programs =
        BTreeMap::from_iter(object.programs.iter().map(|it| (&it.name, it.kind.as_str())));
    let maps = object.declared_maps();
    let maps = BTreeMap::from_iter(maps.map(|map| (&map.name, map_type_name(map.map_type))));
    let (name, size, digest) =
        (bytecode.file_name(), bytecode.bytes.len(), bytecode.digest.to_oci());
    let text = if json {
        let object = json!({ "name": name, "size": size, "digest": digest });
        let all = json!({
            "image": image, "digest": provenance.digest.to_oci(), "architectures": architectures,
            "signer": signer, "object": object, "programs": programs, "maps": maps,
        });
        serde_json::to_string_pretty(&all)? + "\n"
    } else {
        let list = |all: &BTreeMap<&String, &str>| {
            Vec::from_iter(all.iter().map(|(name, kind)| format!("{name} ({kind})"))).join(", ")
        };
        let rows = [
            ("Image", image),
            ("For", architectures.join(", ")),
            ("Signer", signer.unwrap_or("not checked: no rule in daemon.toml covers it".into())),
            ("Object", format!("{name}, {size} bytes, {digest}")),
            ("Programs", list(&programs)),
            ("Maps", list(&maps)),
        ];
        let rows = rows.iter().filter(|(_, value)| !value.is_empty());
        rows.map(|(label, value)| format!("{label:>9}: {}\n", one_line(value))).collect()
    };
    print(&text).map(|()| Outcome::Success)
}

pub fn push(paths: &Paths, objects: &[String], target: &Target) -> Result<Outcome> {
    let image = target.reference()?;
    let (mut by_architecture, mut is_indexed) = (BTreeMap::new(), false);
    for object in objects {
        let is_word = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let named = object.split_once('=').filter(|(architecture, _)| is_word(architecture));
        let (architecture, path) = named.unwrap_or((bpfapp_image::architecture(), object));
        let architecture = image_architecture(architecture);
        is_indexed |= named.is_some();
        let bytecode = files::read_object(path.as_ref())?;
        if by_architecture.insert(architecture.to_owned(), bytecode).is_some() {
            bail!(
                "two objects are for {architecture}\n  write each as ARCH=FILE, such as arm64={path}"
            );
        }
    }
    let pushed = connect(paths, &image, target.auth_file.as_deref(), &|_, _| {})
        .and_then(|(mut client, _)| Ok(client.push(&by_architecture, is_indexed)?));
    let digest = pushed.with_context(|| format!("cannot push {image}"))?;
    print(&format!("{}\n", image.at(digest))).map(|()| Outcome::Success)
}

impl Target {
    /// Not left to clap, which would echo a password in the name.
    fn reference(&self) -> Result<Reference> {
        self.image.parse().map_err(|cause: String| anyhow!(cause))
    }
}
