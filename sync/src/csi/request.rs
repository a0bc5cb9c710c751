//! What a pod asks for in a volume, checked.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Component, Path, PathBuf},
};

use tonic::Status;

use super::messages::Publish;

const APPLICATION: &str = "csi.bpfman.io/program";
const MAPS: &str = "csi.bpfman.io/maps";
/// The kubelet sets it, over any attribute of that name.
const NAMESPACE: &str = "csi.storage.k8s.io/pod.namespace";

pub struct Request<'a> {
    pub application: &'a str,
    pub namespace: &'a str,
    maps: BTreeSet<&'a str>,
    pub group: Option<u32>,
}

impl<'a> Request<'a> {
    pub fn read(publish: &'a Publish) -> Result<Self, Status> {
        let attribute = |key: &str, remedy: &str| {
            let value = publish.context.get(key).map(|value| value.trim());
            let lacking = || Status::invalid_argument(format!("the volume lacks {key}: {remedy}"));
            value.filter(|value| !value.is_empty()).ok_or_else(lacking)
        };
        let mount = publish.capability.as_ref().and_then(|capability| capability.mount.as_ref());
        let mount = mount.ok_or_else(|| Status::invalid_argument("maps are not a block device"))?;
        let group = Some(&mount.group).filter(|group| !group.is_empty()).map(|group| {
            group.parse().map_err(|_| Status::invalid_argument(format!("{group:?} is no group id")))
        });
        let maps = attribute(MAPS, "list the maps there, with commas between them")?;
        Ok(Self {
            application: attribute(APPLICATION, "name the application there")?,
            namespace: attribute(NAMESPACE, "the CSIDriver needs podInfoOnMount")?,
            maps: maps.split(',').map(str::trim).collect(),
            group: group.transpose()?,
        })
    }

    /// Its maps among the pins in `directory`. A name becomes a path only if it is listed there.
    pub fn find_maps(&self, directory: &Path) -> Result<Vec<(String, PathBuf)>, Status> {
        let application = self.application;
        let listing = fs::read_dir(directory).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                Status::not_found(format!("application {application} is not loaded on this node"))
            }
            _ => Status::internal(format!("cannot read {}: {error}", directory.display())),
        })?;
        let names = listing.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        // The pins of `.data`, `.bss` and `.rodata` have their dots escaped.
        let offered: BTreeSet<_> = names.filter(|name| !name.contains('%')).collect();
        let find = |&name: &&str| match offered.get(name) {
            Some(name) => Ok((name.clone(), directory.join(name))),
            None => Err(Status::not_found(format!(
                "application {application} has no map {name:?}; it has {offered:?}"
            ))),
        };
        self.maps.iter().map(find).collect()
    }
}

/// A volume's place, which must be among the kubelet's pods.
pub fn target<'a>(path: &'a str, pods: &Path) -> Result<&'a Path, Status> {
    let is_below = |rest: &Path| {
        rest.file_name().is_some() && rest.components().all(|part| part != Component::ParentDir)
    };
    if Path::new(path).strip_prefix(pods).is_ok_and(is_below) {
        return Ok(Path::new(path));
    }
    Err(Status::invalid_argument(format!(
        "{path:?} is not in {}: give bpfapp-sync the kubelet's directory as --kubelet-dir",
        pods.display()
    )))
}
