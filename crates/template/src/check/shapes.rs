//! What is known of a lookup's result before it is made: which fields it has.

use Shape::{Groups, List, Map, Nil, Record, Scalar, Unknown};

use crate::fault::excerpt;

#[derive(Clone, Copy)]
pub enum Shape {
    Unknown,
    /// The dot, outside any block that sets it.
    Nil,
    /// A string, a number or a boolean.
    Scalar,
    List(&'static Shape),
    Map(&'static Shape),
    /// A map of lists.
    Groups(&'static Shape),
    Record(&'static [(&'static str, Shape)]),
}

const TEXTS: Shape = List(&Scalar);
const STRINGS: Shape = Map(&Scalar);

#[rustfmt::skip]
const CONSUL_INSTANCE: Shape = Record(&[
    ("ID", Scalar), ("Name", Scalar), ("Address", Scalar), ("Port", Scalar), ("Tags", TEXTS), ("Status", Scalar),
    ("ServiceMeta", STRINGS), ("ServiceTaggedAddresses", Map(&Record(&[("Address", Scalar), ("Port", Scalar)]))),
    ("Weights", Record(&[("Passing", Scalar), ("Warning", Scalar)])),
    ("Node", Scalar), ("NodeID", Scalar), ("NodeAddress", Scalar), ("NodeMeta", STRINGS), ("NodeTaggedAddresses", STRINGS),
]);
#[rustfmt::skip]
const NOMAD_INSTANCE: Shape = Record(&[
    ("ID", Scalar), ("Name", Scalar), ("Address", Scalar), ("Port", Scalar), ("Tags", TEXTS),
    ("Node", Scalar), ("Namespace", Scalar), ("Datacenter", Scalar), ("JobID", Scalar), ("AllocID", Scalar),
]);
#[rustfmt::skip]
const NODE: Shape = Record(&[
    ("ID", Scalar), ("Node", Scalar), ("Address", Scalar), ("Datacenter", Scalar),
    ("TaggedAddresses", STRINGS), ("Meta", STRINGS),
]);
#[rustfmt::skip]
const NODE_SERVICE: Shape = Record(&[
    ("ID", Scalar), ("Service", Scalar), ("Address", Scalar), ("Port", Scalar), ("Tags", TEXTS), ("Meta", STRINGS),
    ("EnableTagOverride", Scalar),
]);
#[rustfmt::skip]
const PAIR: Shape = Record(&[
    ("Key", Scalar), ("Value", Scalar), ("Path", Scalar), ("Flags", Scalar), ("LockIndex", Scalar), ("Session", Scalar),
]);
#[rustfmt::skip]
const SECRET: Shape = Record(&[
    ("Data", Unknown), ("LeaseID", Scalar), ("LeaseDuration", Scalar), ("Renewable", Scalar), ("RequestID", Scalar),
    ("Warnings", TEXTS), ("Auth", Unknown), ("WrapInfo", Unknown),
]);
const CERTIFICATE: Shape =
    Record(&[("Cert", Scalar), ("Key", Scalar), ("CA", Scalar), ("CAChain", TEXTS), ("Data", Unknown)]);
const SUMMARY: Shape = Record(&[("Name", Scalar), ("Tags", TEXTS)]);
const METADATA: Shape = Record(&[("Path", Scalar), ("Namespace", Scalar)]);

pub fn of_result(function: &str, arguments: &[Shape]) -> Shape {
    match (function, arguments) {
        ("service", _) => List(&CONSUL_INSTANCE),
        ("nomadService", _) => List(&NOMAD_INSTANCE),
        ("services" | "nomadServices", _) => List(&SUMMARY),
        ("node", _) => Record(&[("Node", NODE), ("Services", List(&NODE_SERVICE))]),
        ("nodes", _) => List(&NODE),
        ("ls" | "safeLs" | "tree" | "safeTree", _) => List(&PAIR),
        ("nomadVarList" | "nomadVarListSafe", _) => List(&METADATA),
        ("secret", _) => SECRET,
        ("pkiCert", _) => CERTIFICATE,
        ("secrets" | "datacenters" | "split", _) => TEXTS,
        ("env" | "envOrDefault" | "mustEnv" | "key" | "keyOrDefault" | "file", _) => Scalar,
        ("byTag" | "byMeta" | "byPort" | "byKey", [.., List(element)]) => Groups(element),
        ("index", [whole, keys @ ..]) => keys.iter().fold(*whole, |shape, _| shape.element()),
        ("sprig_first" | "sprig_last", [list]) => list.element(),
        _ => Unknown,
    }
}

impl Shape {
    pub fn element(self) -> Self {
        match self {
            List(element) | Map(element) => *element,
            Groups(element) => List(element),
            _ => Unknown,
        }
    }

    pub fn field(self, name: &str) -> Result<Self, String> {
        let advice = match self {
            Unknown | Map(_) | Groups(_) => return Ok(self.element()),
            Record(fields) => match fields.iter().find(|(known, _)| *known == name) {
                Some((_, shape)) => return Ok(*shape),
                None => {
                    let names: Vec<_> = fields.iter().map(|(known, _)| *known).collect();
                    format!("the fields here are {}", names.join(", "))
                }
            },
            Nil => "if these braces are meant for another program, set leftDelimiter and rightDelimiter"
                .to_owned(),
            Scalar => "a string or a number has none".to_owned(),
            List(_) => "this is a list, so range over it".to_owned(),
        };
        Err(format!("there is no field .{}: {advice}", excerpt(name)))
    }
}
