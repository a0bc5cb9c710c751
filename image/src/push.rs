//! Making an image in the form that bpfman reads too.

use std::collections::BTreeMap;

use bpfapp_api::{Bytecode, Digest};
use bpfapp_object::map_type_name;
use serde_json::json;

use crate::{
    Client, Error, layer,
    oci::{self, Descriptor, Manifest, Platform},
};

impl Client<'_> {
    /// Pushes an object for each architecture, under an index. With no `index`, pushes the one object.
    pub fn push(
        &mut self,
        objects: &BTreeMap<String, Bytecode>,
        index: bool,
    ) -> Result<Digest, Error> {
        let tag = self.image.tag.clone().filter(|_| self.image.digest.is_none());
        let tag = tag.ok_or_else(|| Error::new("an image is pushed to a tag, not to a digest"))?;
        let mut manifests = Vec::new();
        for (architecture, bytecode) in objects {
            let manifest = self.put_parts(architecture, bytecode)?;
            if !index {
                return self.put_manifest(Some(&tag), &manifest)?.digest();
            }
            let platform =
                Some(Platform { os: "linux".into(), architecture: architecture.clone() });
            manifests.push(Descriptor { platform, ..self.put_manifest(None, &manifest)? });
        }
        self.put_manifest(Some(&tag), &Manifest { manifests, ..document(oci::INDEX) })?.digest()
    }

    fn put_parts(&mut self, architecture: &str, bytecode: &Bytecode) -> Result<Manifest, Error> {
        let (archive, layer) =
            layer::pack(&bytecode.file_name(), &bytecode.bytes).map_err(Error::new)?;
        let object = &bytecode.object;
        let programs = object.programs.iter().map(|it| (&it.name, it.kind.as_str()));
        let maps = object.declared_maps();
        let maps =
            maps.map(|it| (&it.name, map_type_name(it.map_type).replace("percpu", "per_cpu")));
        let config = json!({
            "os": "linux",
            "architecture": architecture,
            "config": { "Labels": {
                "io.ebpf.programs": json!(BTreeMap::from_iter(programs)).to_string(),
                "io.ebpf.maps": json!(BTreeMap::from_iter(maps)).to_string(),
            }},
            "rootfs": { "type": "layers", "diff_ids": [Digest::of(&archive).to_oci()] },
        });
        Ok(Manifest {
            config: Some(self.put_blob(oci::CONFIG, config.to_string().as_bytes())?),
            layers: vec![self.put_blob(oci::LAYER, &layer)?],
            ..document(oci::MANIFEST)
        })
    }
}

fn document(media_type: &str) -> Manifest {
    Manifest { schema_version: 2, media_type: media_type.into(), ..Manifest::default() }
}
