//! Says why a function does not exist, and what to do instead.

use crate::{MissingFeature, fault::excerpt};

pub fn missing_feature(name: &str) -> Option<MissingFeature> {
    match name {
        "pkiCert" => Some(MissingFeature::Vault),
        "connect" | "caLeaf" | "caRoots" | "peerings" | "exportedServices" => {
            Some(MissingFeature::ServiceMesh)
        }
        _ => None,
    }
}

pub fn refusal(name: &str) -> String {
    let missing = missing_feature(name);
    let advice = match name {
        _ if missing == Some(MissingFeature::Vault) => "issue the certificate with secret \"pki/issue/ROLE\"",
        _ if missing == Some(MissingFeature::ServiceMesh) => {
            "there is no service mesh; use service for addresses, and a Secret for certificates"
        }
        "writeToFile" => "a template makes one file; give each file a template of its own",
        "plugin" => "a template cannot run programs; use an init container",
        "sockaddr" | "sprig_getHostByName" => "a template cannot see the network; read the address with env",
        "node" | "nodes" | "datacenters" => {
            "a template cannot list nodes; use env for its own node, or the .Node of a service's instances"
        }
        "tree" | "safeTree" => "paths cannot be listed; use ls for the items of one ConfigMap",
        "nomadVarList" | "nomadVarListSafe" => "paths cannot be listed; name each one with nomadVar",
        "sprig_env" | "sprig_expandenv" => "a template cannot read the controller's environment; use env",
        "toYAML" | "sprig_toYaml" => "use toJSON, whose output is also YAML",
        "parseYAML" => "store the value as JSON and use parseJSON",
        "md5sum" | "sprig_sha1sum" => "use sha256Hex",
        "sprig_set" | "sprig_unset" => "maps cannot be changed; use scratch.MapSet or mergeMapWithOverride",
        _ if ["timestamp", "sprig_now", "sprig_ago"].contains(&name) || name.starts_with("sprig_date") => {
            "content that follows the clock would never settle; read the time in the container"
        }
        _ if ["sprig_rand", "sprig_gen", "sprig_uuid", "sprig_shuffle"]
            .iter()
            .any(|prefix| name.starts_with(prefix)) =>
        {
            "random content would never settle; keep the value in a Secret and use nomadVar"
        }
        _ => {
            return format!(
                "the function {:?} is unknown; if these braces are meant for another program, \
                 set leftDelimiter and rightDelimiter",
                excerpt(name)
            );
        }
    };
    format!("{} is not available: {advice}", excerpt(name))
}
