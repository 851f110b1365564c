//! Functions of networks in CIDR notation.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Call, EvalResult, Function, MANY, Val};

pub(super) const FUNCTIONS: &[Function] = &[
    ("cidrhost", 2..=2, |call| {
        let (network, host) = (Network::read(&call[0])?, call[1].whole()?);
        // A negative number counts from the end.
        let from_end = || network.last_host().checked_sub(u128::from(host.unsigned_abs()) - 1);
        let offset =
            u128::try_from(host).ok().or_else(from_end).filter(|offset| *offset <= network.last_host());
        let offset = offset.ok_or_else(|| format!("the network has no host {host}"))?;
        Ok(network.address(network.first + offset).to_string().into())
    }),
    ("cidrnetmask", 1..=1, |call| {
        let network = Network::read(&call[0])?;
        Ok(network.address(!network.last_host()).to_string().into())
    }),
    ("cidrsubnet", 3..=3, |call| {
        let network = Network::read(&call[0])?;
        let (subnet, number) = (network.narrowed(&call[1])?, call[2].count()?);
        let offset = (number as u128).checked_mul(subnet.last_host().saturating_add(1));
        let offset = offset.filter(|offset| *offset <= network.last_host());
        let offset = offset.ok_or_else(|| format!("the network has no subnet {number} of that size"))?;
        Ok(Network { first: network.first + offset, ..subnet }.show())
    }),
    ("cidrsubnets", 1..=MANY, cidrsubnets),
];

#[derive(Clone, Copy)]
struct Network {
    first: u128,
    prefix: u32,
    /// 32 or 128.
    bits: u32,
}

impl Network {
    fn read(value: &Val) -> EvalResult<Self> {
        let text = value.text()?;
        let network = text.split_once('/').and_then(|(address, prefix)| {
            let (first, bits) = match address.parse().ok()? {
                IpAddr::V4(address) => (address.to_bits().into(), 32),
                IpAddr::V6(address) => (address.to_bits(), 128),
            };
            Some(Self { first, prefix: prefix.parse().ok().filter(|prefix| *prefix <= bits)?, bits })
        });
        let network = network.ok_or_else(|| value.mismatch("a network such as 10.0.0.0/16"))?;
        Ok(Self { first: network.first & !network.last_host(), ..network })
    }

    /// The offset of the last address.
    fn last_host(self) -> u128 {
        u128::MAX.checked_shr(128 - (self.bits - self.prefix)).unwrap_or(0)
    }

    fn narrowed(self, by: &Val) -> EvalResult<Self> {
        let more = u32::try_from(by.count()?).ok().filter(|more| *more <= self.bits - self.prefix);
        let more = more.ok_or_else(|| format!("only {} bits are left", self.bits - self.prefix))?;
        Ok(Self { prefix: self.prefix + more, ..self })
    }

    fn address(self, bits: u128) -> IpAddr {
        if self.bits == 32 {
            Ipv4Addr::from_bits(bits as u32).into()
        } else {
            Ipv6Addr::from_bits(bits).into()
        }
    }

    fn show(self) -> Val {
        format!("{}/{}", self.address(self.first), self.prefix).into()
    }
}

fn cidrsubnets(call: &Call) -> EvalResult<Val> {
    let network = Network::read(&call[0])?;
    let mut free = Some(0u128);
    Val::try_list(call.arguments[1..].iter().map(|by| {
        let subnet = network.narrowed(by)?;
        let aligned =
            free.and_then(|free| free.checked_add(subnet.last_host())).map(|end| end & !subnet.last_host());
        let offset =
            aligned.filter(|offset| *offset <= network.last_host()).ok_or("the subnets do not fit")?;
        free = (offset + subnet.last_host()).checked_add(1);
        Ok(Network { first: network.first + offset, ..subnet }.show())
    }))
}
