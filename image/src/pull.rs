//! From an image's name to its object.

use bpfapp_api::{Digest, registries::Rule};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Client, Error,
    client::MAX_DOCUMENT_BYTES,
    layer::{self, File, MAX_LAYER_BYTES},
    oci::{self, Descriptor, Manifest},
    signatures::{Search, Signature},
};

const MOST_LAYERS: usize = 16;
const TITLE: &str = "org.opencontainers.image.title";

pub struct Pulled {
    pub object: Vec<u8>,
    pub provenance: Provenance,
    /// Those of its index, if it has one.
    pub architectures: Vec<String>,
}

/// Where an object came from, and all that is needed to verify it again with no registry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// That of the manifest or index which the name stood for.
    pub digest: Digest,
    /// That of the manifest for this architecture.
    pub manifest: Digest,
    pub file_name: String,
    pub(crate) signatures: Vec<Signature>,
}

impl Client<'_> {
    /// Under a `rule`, no layer is fetched until a signature has been verified.
    pub fn pull(&mut self, architecture: &str, rule: Option<&Rule>) -> Result<Pulled, Error> {
        let (digest, top) = self.required_manifest(&self.image.version())?;
        let platforms = top.manifests.iter().filter_map(|entry| entry.platform.as_ref());
        let architectures: Vec<_> =
            platforms.filter(|it| it.os == "linux").map(|it| it.architecture.clone()).collect();
        let (instance, manifest) = if top.manifests.is_empty() {
            (digest, top)
        } else {
            let entry = entry_for(&top, architecture).ok_or_else(|| {
                Error::new(format!(
                    "it has no object for {architecture}\n  it has: {architectures:?}"
                ))
            })?;
            self.required_manifest(&entry.digest()?.to_oci())?
        };

        // They are kept with no rule too, since one may come when the registry or the tag has gone.
        let mut search = Search::default();
        [digest]
            .into_iter()
            .chain(Some(instance).filter(|it| *it != digest))
            .for_each(|it| self.find_signatures(it, &mut search));
        let mut provenance = Provenance {
            digest,
            manifest: instance,
            file_name: String::new(),
            signatures: search.found,
        };
        if let Some(Err(refusal)) = rule.map(|rule| provenance.verify(rule)) {
            return Err(search.failure.unwrap_or(refusal));
        }
        let File { name, bytes } = self.object(&manifest)?;
        provenance.file_name = name;
        Ok(Pulled { object: bytes, provenance, architectures })
    }

    fn required_manifest(&mut self, version: &str) -> Result<(Digest, Manifest), Error> {
        self.manifest(version)?.ok_or_else(|| self.lacks(version))
    }

    fn object(&mut self, manifest: &Manifest) -> Result<File, Error> {
        let size = manifest.layers.iter().map(|layer| layer.size).fold(0, u64::saturating_add);
        if size > MAX_LAYER_BYTES || manifest.layers.len() > MOST_LAYERS {
            return Err(Error::new(format!(
                "it is too large: {size} bytes in {} layers, and the limit is {} MiB in {MOST_LAYERS}",
                manifest.layers.len(),
                MAX_LAYER_BYTES >> 20
            )));
        }
        let (mut files, mut unpacked) = (Vec::new(), 0);
        self.layers = (0, size);
        for layer in &manifest.layers {
            let bytes = self.blob(layer)?;
            let title = layer.annotations.get(TITLE).map_or("", String::as_str);
            let found = layer::unpack(bytes, title, &mut unpacked);
            files.extend(
                found.map_err(|error| Error::new(format!("cannot unpack a layer: {error}")))?,
            );
        }
        if files.len() > 1 && !self.is_bpfmans(manifest)? {
            let names = Vec::from_iter(files.iter().take(10).map(|file| &*file.name)).join(", ");
            return Err(Error::new(format!("it holds more than one object: {names}")));
        }
        files.into_iter().next().ok_or_else(|| Error::new("it holds no object file"))
    }

    /// bpfman takes an image's first file, whatever else is there.
    fn is_bpfmans(&mut self, manifest: &Manifest) -> Result<bool, Error> {
        let Some(config) = manifest.config.as_ref().filter(|it| it.size <= MAX_DOCUMENT_BYTES)
        else {
            return Ok(false);
        };
        let config: Value = oci::parse("config", &self.blob(config)?).unwrap_or_default();
        let labels = config["config"]["Labels"].as_object();
        Ok(labels.is_some_and(|labels| labels.keys().any(|label| label.starts_with("io.ebpf."))))
    }
}

/// An entry that names no platform is for all.
fn entry_for<'a>(index: &'a Manifest, architecture: &str) -> Option<&'a Descriptor> {
    let is_ours = |entry: &&Descriptor| {
        entry
            .platform
            .as_ref()
            .is_some_and(|it| it.os == "linux" && it.architecture == architecture)
    };
    let entries = || index.manifests.iter();
    entries().find(is_ours).or_else(|| entries().find(|entry| entry.platform.is_none()))
}
