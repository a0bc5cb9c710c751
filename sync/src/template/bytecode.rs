//! A drop-in's `bytecode`.

use bpfapp_api::Release;
use serde_json::{Value, json};

use super::{Builder, Template};
use crate::{
    resources::spec::{ByteCode, KernelMapping, PullPolicy, Reference, Spec},
    sources::Kind,
};

const UNNAMED: &str = "no object is named\n  add byteCode or kernelMappings";
const SECRET_TYPES: [(&str, &str); 2] = [
    ("kubernetes.io/dockerconfigjson", ".dockerconfigjson"),
    ("kubernetes.io/dockercfg", ".dockercfg"),
];

/// Whether `spec` has an object for this kernel.
pub fn is_for_kernel(spec: &Spec, kernel: &Release) -> Result<bool, String> {
    choose(spec, kernel).map(|chosen| chosen.is_some())
}

/// Whether another kernel may get another object.
pub fn depends_on_kernel(spec: &Spec) -> bool {
    let image = spec.byte_code.as_ref().and_then(|object| object.image.as_ref());
    !spec.kernel_mappings.is_empty() || image.is_some_and(|image| image.url.contains("${"))
}

/// Every mapping is checked, so that a mistake shows on all nodes.
fn choose<'a>(spec: &'a Spec, kernel: &Release) -> Result<Option<&'a ByteCode>, String> {
    if spec.byte_code.is_none() && spec.kernel_mappings.is_empty() {
        return Err(UNNAMED.into());
    }
    let mut chosen = None;
    for mapping in &spec.kernel_mappings {
        if kernel.matches(&pattern(mapping)?)? {
            chosen.get_or_insert(&mapping.byte_code);
        }
    }
    Ok(chosen.or(spec.byte_code.as_ref()))
}

fn pattern(mapping: &KernelMapping) -> Result<String, String> {
    match (&mapping.literal, &mapping.regexp) {
        (Some(literal), None) => Ok(literal.clone()),
        (None, Some(regexp)) => Ok(format!("/{regexp}/")),
        _ => Err("each kernel mapping takes one of `literal` and `regexp`".into()),
    }
}

/// Makes each name that `image` came from mean its digest, wherever the tag has gone.
pub(super) fn pin(object: &mut Value, image: &bpfapp_api::Reference) {
    let named = object["image"].as_str().and_then(|name| name.parse().ok());
    if named == Some(bpfapp_api::Reference { digest: None, ..image.clone() })
        || named.as_ref() == Some(image)
    {
        object["image"] = image.to_string().into();
        if object["pull"] == "always" {
            object["pull"] = "if-not-present".into();
        }
    }
    let kernels = object.get_mut("kernels").and_then(Value::as_array_mut);
    kernels.into_iter().flatten().for_each(|entry| pin(entry, image));
}

impl Template {
    /// Whether this kernel's object comes from a registry.
    pub fn has_image(&self) -> bool {
        let bytecode = &self.rest["bytecode"];
        bytecode.pointer("/kernels/0").unwrap_or(bytecode)["image"].is_string()
    }
}

impl Builder<'_> {
    /// The Node's report decides for the kernel that runs now. The mappings follow it, for a boot
    /// into another kernel, at which the daemon must choose before the kubelet has started.
    pub(super) fn bytecode(&mut self, spec: &Spec) -> Result<Value, String> {
        let default = spec.byte_code.as_ref().map(|object| self.object(object)).transpose()?;
        if !depends_on_kernel(spec) {
            return default.ok_or(UNNAMED.into());
        }
        let (reported, running) =
            (&self.surroundings.reported_kernel, &self.surroundings.running_kernel);
        let chosen = choose(spec, reported)?.ok_or(format!("no object for kernel {reported}"))?;
        let mut first = self.object(chosen)?;
        for place in ["image", "path"] {
            if let Some(Value::String(name)) = first.get_mut(place) {
                *name = reported.expand(name)?;
            }
        }
        first["release"] = running.to_string().into();
        let mut kernels = vec![first];
        for mapping in &spec.kernel_mappings {
            let mut entry = self.object(&mapping.byte_code)?;
            entry["release"] = pattern(mapping)?.into();
            kernels.push(entry);
        }
        // Beside `kernels`, its pull secret would be that of every mapping that has none.
        if let Some(mut entry) = default {
            entry["release"] = "/^/".into();
            kernels.push(entry);
        }
        Ok(json!({ "kernels": kernels, "unmatched": "skip" }))
    }

    fn object(&mut self, object: &ByteCode) -> Result<Value, String> {
        match object {
            ByteCode { image: Some(image), .. } => {
                let pull = match image.image_pull_policy.unwrap_or(PullPolicy::IfNotPresent) {
                    PullPolicy::Always => "always",
                    PullPolicy::IfNotPresent => "if-not-present",
                    PullPolicy::Never => "never",
                };
                let secret = image.image_pull_secret.as_ref();
                let auth_file = match (secret, &self.application.namespace) {
                    (Some(secret), _) => Some(self.auth_file(secret)?),
                    // With none, the daemon would use the node's own logins.
                    (None, Some(_)) => Some(self.add_file(b"{}".into(), "", "auth.json")),
                    (None, None) => None,
                };
                Ok(json!({ "image": image.url, "pull": pull, "auth_file": auth_file }))
            }
            ByteCode { path: Some(path), .. } => {
                self.only_for_cluster("load a file of the node\n  use an image or a configMap")?;
                match path.starts_with('/') {
                    true => Ok(json!({ "path": path })),
                    false => Err(format!("the path {path:?} is not absolute")),
                }
            }
            ByteCode { config_map: Some(place), .. } => {
                let bytes = self.config_map_value(place)?;
                Ok(json!({ "path": self.add_file(bytes, "", "bpf.o") }))
            }
            _ => Err("byteCode needs an image, a path or a configMap".into()),
        }
    }

    fn auth_file(&mut self, reference: &Reference) -> Result<String, String> {
        let (source, secret) = self.source(Kind::Secret, reference)?;
        let key = SECRET_TYPES.iter().find(|(kind, _)| *kind == secret.kind).map(|(_, key)| *key);
        let bytes = key.and_then(|key| secret.data.get(key)).ok_or(format!(
            "{source} has the type {}, which holds no registry's credentials\n  \
             make one with: kubectl create secret docker-registry",
            secret.kind
        ))?;
        Ok(self.add_file(bytes.clone(), &secret.uid, "auth.json"))
    }
}
