//! The keys that say which interfaces a link means.

use serde_json::{Value, json};

use super::Builder;
use crate::resources::links::{Discovery, InterfaceSelector};

/// A manifest has names and `/regexes/`, and no globs.
fn patterns(names: &[String]) -> Vec<String> {
    let pattern =
        |name: &str| if name.starts_with('/') { name.into() } else { glob::Pattern::escape(name) };
    names.iter().map(|name| pattern(name.trim())).collect()
}

fn discovered(discovery: &Discovery) -> Result<Value, String> {
    if !discovery.interface_auto_discovery {
        return Err("interfacesDiscoveryConfig needs interfaceAutoDiscovery: true".into());
    }
    let allowed = match &discovery.allowed_interfaces[..] {
        [] => vec!["*".into()],
        names => patterns(names),
    };
    let excluded = discovery.exclude_interfaces.as_deref().map_or(vec!["lo".into()], patterns);
    Ok(json!({ "interface": allowed, "exclude": excluded, "optional": true }))
}

impl Builder<'_> {
    pub(super) fn interfaces(&self, selector: &InterfaceSelector) -> Result<Value, String> {
        if let Some(discovery) = &selector.interfaces_discovery_config {
            discovered(discovery)
        } else if selector.primary_node_interface {
            Ok(json!({ "interface": patterns(&[self.surroundings.primary_interface.clone()?]) }))
        } else if selector.interfaces.is_empty() {
            Err("an interfaceSelector selects nothing\n  list interfaces, or remove the link"
                .into())
        } else {
            Ok(json!({ "interface": patterns(&selector.interfaces) }))
        }
    }
}
