//! Finding what cosign has attached to an image, in both of its formats.

use std::collections::BTreeMap;

use bpfapp_api::Digest;
use serde::{Deserialize, Serialize};

use crate::{Client, Error, oci::Descriptor};

/// In each format. The latest are taken.
const MOST_SIGNATURES: usize = 64;
/// What is larger is an attestation, such as a bill of materials.
const MAX_SIGNATURE_BYTES: u64 = 64 << 10;
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";

/// As the registry gave it: nothing in it has been verified.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Signature {
    /// What cosign 3 writes.
    Bundle(String),
    /// What cosign 2 writes: the signature and its certificate are annotations of the payload.
    Legacy { payload: String, annotations: BTreeMap<String, String> },
}

impl Client {
    pub(crate) fn signatures(&mut self, digest: Digest) -> Result<Vec<Signature>, Error> {
        let mut found = Vec::new();
        let legacy = self.manifest(&format!("sha256-{digest}.sig"))?;
        for layer in legacy.iter().flat_map(|(_, manifest)| latest(&manifest.layers)) {
            let annotations = layer.annotations.clone();
            found.extend(
                self.text(layer)?.map(|payload| Signature::Legacy { payload, annotations }),
            );
        }
        let referrers = match self.referrers(digest)?.filter(|index| !index.manifests.is_empty()) {
            Some(index) => Some(index),
            None => self.manifest(&format!("sha256-{digest}"))?.map(|(_, index)| index),
        };
        // An entry's artifact type is often wrong, so each is read.
        for entry in referrers.iter().flat_map(|index| latest(&index.manifests)) {
            let referrer = self.manifest(&entry.digest()?.to_oci())?;
            let layer = referrer.as_ref().and_then(|(_, manifest)| manifest.layers.first());
            if let Some(layer) = layer.filter(|layer| layer.media_type.starts_with(BUNDLE)) {
                found.extend(self.text(layer)?.map(Signature::Bundle));
            }
        }
        Ok(found)
    }

    fn text(&mut self, layer: &Descriptor) -> Result<Option<String>, Error> {
        if layer.size > MAX_SIGNATURE_BYTES {
            return Ok(None);
        }
        Ok(String::from_utf8(self.blob(layer, &mut |_| {})?).ok())
    }
}

fn latest(all: &[Descriptor]) -> impl Iterator<Item = &Descriptor> {
    all.iter().rev().take(MOST_SIGNATURES)
}
