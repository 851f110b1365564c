//! Says why a function does not exist, and what to do instead.

use crate::{MissingFeature, fault::excerpt};

pub fn missing_feature(name: &str) -> Option<MissingFeature> {
    match name {
        "connect" | "caLeaf" | "caRoots" | "peerings" | "exportedServices" | "importedServices" => {
            Some(MissingFeature::ServiceMesh)
        }
        _ => None,
    }
}

pub fn refusal(name: &str) -> String {
    let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let advice = match name {
        _ if missing_feature(name).is_some() => {
            "there is no service mesh; use service for addresses, and a Secret for certificates"
        }
        "writeToFile" => "a template makes one file; give each file a template of its own",
        "plugin" => "a template cannot run programs; use an init container",
        "partitions" => "there are no partitions; write \"default\"",
        "sprig_env" | "sprig_expandenv" => "use env",
        "sprig_toYaml" => "use toYAML",
        _ if name.starts_with("spew_") => "use toJSONPretty",
        _ if starts_with_any(&["sprig_now", "sprig_ago", "sprig_date"]) => "use timestamp",
        _ if starts_with_any(&[
            "sprig_rand",
            "sprig_gen",
            "sprig_uuid",
            "sprig_shuffle",
            "sprig_bcrypt",
            "sprig_htpasswd",
        ]) =>
        {
            "random content would never settle; keep the value in a Secret and use nomadVar"
        }
        _ if name.starts_with("sprig_") => {
            "Drover has only some of Sprig's functions; compute the value in the container, or keep it in a variable"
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
