//! Pulled images, and the rules that they were last held to.

use std::{collections::HashSet, ffi::OsString, fs, io, path::Path};

use bpfapp_api::{Digest, Fault, Reference, registries::Registries};
use bpfapp_image::Provenance;
use serde::{Deserialize, Serialize};

use super::{FORMAT, Store, digest_at};
use crate::disk;

#[derive(Serialize, Deserialize)]
pub struct StoredImage {
    format: u32,
    pub object: Digest,
    pub provenance: Provenance,
}

impl Store {
    /// `None` if it is absent or damaged, which another pull mends.
    pub fn image(&self, reference: &Reference) -> Option<StoredImage> {
        self.image_at(&self.images.join(link_name(reference))).ok().map(|(_, image)| image)
    }

    fn image_at(&self, link: &Path) -> io::Result<(Digest, StoredImage)> {
        let digest = digest_at(link)?;
        let bytes = super::read_checked(&self.object_path(digest), digest)?;
        let image: StoredImage = serde_json::from_slice(&bytes)?;
        super::check_format(image.format).map(|()| (digest, image))
    }

    /// Afterwards it is found by its digest too.
    pub fn put_image(
        &self,
        reference: &Reference,
        provenance: Provenance,
        object: &[u8],
    ) -> Result<(), Fault> {
        let names = [link_name(&reference.at(provenance.digest)), link_name(reference)];
        let put = || {
            let object = self.put_object(object)?;
            let image = serde_json::to_vec(&StoredImage { format: FORMAT, object, provenance })?;
            let target = Path::new("../objects").join(self.put_object(&image)?.to_string());
            names.iter().try_for_each(|name| disk::ensure_link(&self.images.join(name), &target))
        };
        put().map_err(|error| self.unwritable(&error))
    }

    fn put_object(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        disk::ensure(&self.object_path(digest), bytes).map(|()| digest)
    }

    /// Forgets all images but the `wanted`, and returns the objects that those are made of, if known.
    pub(super) fn collect_images(&self, wanted: &[Reference]) -> Option<Vec<Digest>> {
        // A version's image has its digest and its tag, and the drop-in may name either.
        let by_tag = wanted.iter().map(|it| Reference { digest: None, ..it.clone() });
        let mut names: HashSet<OsString> =
            wanted.iter().cloned().chain(by_tag).map(|it| link_name(&it).into()).collect();
        let (mut objects, mut by_digest) = (Vec::new(), Vec::new());
        for reference in wanted.iter().filter(|it| it.digest.is_none()) {
            let image = self.image(reference);
            by_digest.extend(image.map(|it| link_name(&reference.at(it.provenance.digest)).into()));
        }
        names.extend(by_digest);
        for name in &names {
            match self.image_at(&self.images.join(name)) {
                Ok((digest, image)) => objects.extend([digest, image.object]),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(_) => return None,
            }
        }
        disk::sweep(&self.images, |name| names.contains(name));
        Some(objects)
    }

    /// `None` if the last valid settings said nothing of registries.
    pub fn registries(&self) -> Result<Option<Registries>, Fault> {
        match fs::read(&self.registries).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| Fault::in_file(&self.registries, error)),
        }
    }

    pub fn set_registries(&self, registries: &Registries) -> Result<(), Fault> {
        let set = || match *registries == Registries::default() {
            true => disk::remove(&self.registries).map(drop),
            false => disk::ensure(&self.registries, &serde_json::to_vec(registries)?),
        };
        set().map_err(|error| self.unwritable(&error))
    }
}

/// An image's name can be longer than a file's.
fn link_name(reference: &Reference) -> String {
    Digest::of(format!("{} {}", reference.name(), reference.version()).as_bytes()).to_string()
}
