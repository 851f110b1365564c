//! The address that a service asks to be registered at.

use std::{net::IpAddr, str::FromStr};

use super::rules::Attribute;

/// A service's `address`.
pub enum GivenAddress {
    Fixed(IpAddr),
    OfNode(Attribute),
}

impl FromStr for GivenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(address) => Ok(Self::Fixed(address)),
            Err(_) => text.parse().map(Self::OfNode).map_err(|unknown| unknown.to_string()),
        }
    }
}
