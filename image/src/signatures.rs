//! Finding what cosign has attached to an image, in both of its formats.

use std::collections::BTreeMap;

use bpfapp_api::Digest;
use serde::{Deserialize, Serialize};

use crate::{Client, Error, oci::Descriptor};

/// In each format. The latest are taken.
const MOST_SIGNATURES: usize = 64;
/// What is larger is an attestation, such as a bill of materials.
const MAX_SIGNATURE_BYTES: u64 = 64 << 10;
const PAYLOAD: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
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

/// One signature that cannot be fetched must not hide another.
#[derive(Default)]
pub struct Search {
    pub found: Vec<Signature>,
    pub failure: Option<Error>,
}

impl Search {
    /// Once the registry is in trouble, nothing more is asked of it.
    fn attempt<T>(&mut self, step: impl FnOnce() -> Result<Option<T>, Error>) -> Option<T> {
        if self.failure.as_ref().is_some_and(|failure| failure.is_transient) {
            return None;
        }
        step().unwrap_or_else(|error| {
            self.failure =
                Some(self.failure.take().filter(|_| !error.is_transient).unwrap_or(error));
            None
        })
    }
}

impl Client<'_> {
    pub(crate) fn find_signatures(&mut self, digest: Digest, search: &mut Search) {
        if let Some((_, legacy)) = search.attempt(|| self.manifest(&format!("sha256-{digest}.sig")))
        {
            latest(&legacy.layers).for_each(|layer| self.fetch_signature(layer, search));
        }
        let listed =
            search.attempt(|| self.referrers(digest)).filter(|it| !it.manifests.is_empty());
        let index = listed
            .or_else(|| Some(search.attempt(|| self.manifest(&format!("sha256-{digest}")))?.1));
        // An entry's artifact type is often wrong, so each is read.
        for entry in index.iter().flat_map(|index| latest(&index.manifests)) {
            let referrer = search.attempt(|| self.manifest(&entry.digest()?.to_oci()));
            if let Some(layer) = referrer.as_ref().and_then(|(_, manifest)| manifest.layers.last())
            {
                self.fetch_signature(layer, search);
            }
        }
    }

    fn fetch_signature(&mut self, layer: &Descriptor, search: &mut Search) {
        let is_bundle = layer.media_type.starts_with(BUNDLE);
        if layer.size > MAX_SIGNATURE_BYTES || !(is_bundle || layer.media_type == PAYLOAD) {
            return;
        }
        let text = search.attempt(|| Ok(String::from_utf8(self.blob(layer)?).ok()));
        search.found.extend(text.map(|text| match is_bundle {
            true => Signature::Bundle(text),
            false => Signature::Legacy { payload: text, annotations: layer.annotations.clone() },
        }));
    }
}

fn latest(all: &[Descriptor]) -> impl Iterator<Item = &Descriptor> {
    all.iter().rev().take(MOST_SIGNATURES)
}
