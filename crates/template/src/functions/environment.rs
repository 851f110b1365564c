//! Functions that read the container's variables and its node's attributes.

use std::net::IpAddr;

use super::{Call, CallResult, Function, looks_up};
use crate::{Answer, Query, Source, fault::Fault, state::State, value::Value};

pub const NAMESPACE: &str = "NOMAD_NAMESPACE";
pub const NODE_NAME: &str = "node.unique.name";
const DATACENTER: &str = "node.datacenter";
const ADDRESS: &str = "attr.unique.network.ip-address";

pub const FUNCTIONS: &[Function] = &[
    looks_up(Source::Environment, "env", 1..=1, |call| {
        env(call, |found| Ok(Value::text(found.unwrap_or_default())))
    }),
    looks_up(Source::Environment, "envOrDefault", 2..=2, |call| {
        let default = call.text(1)?;
        env(call, |found| Ok(Value::text(found.unwrap_or(default))))
    }),
    looks_up(Source::Environment, "mustEnv", 1..=1, |call| {
        let name = call.name(0)?;
        let unset = || Fault::Absent(format!("{name:?} is not set, or is empty").into());
        env(call, |found| found.filter(|text| !text.is_empty()).map(Value::text).ok_or_else(unset))
    }),
    looks_up(Source::Environment, "sockaddr", 1..=1, node_address),
];

fn env(call: &mut Call, then: impl FnOnce(Option<&str>) -> CallResult) -> CallResult {
    match call.state.ask(Query::Env(call.name(0)?.to_owned()))? {
        None => Ok(Value::Pending),
        Some(Answer::Text(text)) => then(Some(text)),
        Some(_) => then(None),
    }
}

/// A variable or attribute that every pod has. `None` until it is among the facts.
pub fn own<'f>(state: &mut State<'f>, name: &str) -> Result<Option<&'f str>, Fault> {
    match state.ask(Query::Env(name.to_owned()))? {
        None => Ok(None),
        Some(Answer::Text(text)) => Ok(Some(text)),
        Some(_) => Err(Fault::Absent(format!("{name} is not known").into())),
    }
}

/// Keys are not kept by datacenter, so another's would be taken for the pod's own.
pub fn require_own_datacenter(state: &mut State, datacenter: &str) -> Result<(), Fault> {
    match own(state, DATACENTER)? {
        Some(own) if own != datacenter => Err(Fault::Invalid(
            "all datacenters have the same keys; drop the @, or give these a path of their own",
        )),
        _ => Ok(()),
    }
}

pub fn require_global(region: &str) -> Result<(), Fault> {
    if region == "global" {
        Ok(())
    } else {
        Err(Fault::Invalid("the only region is global; drop the region"))
    }
}

/// Nomad renders on the node, so these are the node's addresses, not the pod's.
fn node_address(call: &mut Call) -> CallResult {
    let wants_private = match call.text(0)?.trim() {
        "GetPrivateIP" => true,
        "GetPublicIP" => false,
        _ => {
            return Err(Fault::Invalid(
                "only GetPrivateIP and GetPublicIP are known; put any other address in the Node's meta, and use env",
            ));
        }
    };
    let Some(address) = own(call.state, ADDRESS)? else { return Ok(Value::Pending) };
    if address.parse().is_ok_and(|address| is_private(address) == wants_private) {
        return Ok(Value::text(address));
    }
    Err(Fault::Invalid(
        "the node's address is not of that kind; put the address in the Node's meta, and use env",
    ))
}

fn is_private(address: IpAddr) -> bool {
    match address {
        // Also the ranges for carrier-grade NAT and for benchmarks.
        IpAddr::V4(address) => {
            address.is_private() || matches!(address.octets(), [100, 64..=127, ..] | [198, 18..=19, ..])
        }
        IpAddr::V6(address) => address.is_unique_local(),
    }
}
