//! `gateway.bind`.

use std::net::{IpAddr, Ipv4Addr};

use serde::Deserialize;

use crate::error::Mistake;

#[derive(Deserialize, Default)]
#[serde(rename_all = "lowercase")]
pub(super) enum Bind {
    #[default]
    #[serde(alias = "auto")]
    Loopback,
    Lan,
    Tailnet,
    Custom,
}

impl Bind {
    pub(super) fn address(
        self,
        custom: Option<IpAddr>,
        warnings: &mut Vec<String>,
    ) -> Result<IpAddr, Mistake> {
        Ok(match self {
            Self::Loopback => Ipv4Addr::LOCALHOST.into(),
            Self::Lan => Ipv4Addr::UNSPECIFIED.into(),
            Self::Tailnet => on_tailnet(interfaces()).unwrap_or_else(|| {
                warnings.push(
                    "gateway.bind: this machine is on no tailnet, so the gateway listens on loopback"
                        .into(),
                );
                Ipv4Addr::LOCALHOST.into()
            }),
            Self::Custom => custom.ok_or_else(|| {
                Mistake::new(["gateway", "bind"], "\"custom\" needs gateway.customBindHost")
            })?,
        })
    }
}

/// Carriers use Tailscale's range too, so the interface's name must agree.
fn on_tailnet(interfaces: Vec<(String, Ipv4Addr)>) -> Option<IpAddr> {
    let is_tailscale = |(name, address): &(String, Ipv4Addr)| {
        matches!(address.octets(), [100, 64..128, ..])
            && ["tailscale", "utun"].iter().any(|prefix| name.starts_with(prefix))
    };
    interfaces.into_iter().find(is_tailscale).map(|(_, address)| address.into())
}

#[cfg(unix)]
fn interfaces() -> Vec<(String, Ipv4Addr)> {
    let all = nix::ifaddrs::getifaddrs().into_iter().flatten();
    all.filter_map(|it| Some((it.interface_name, it.address?.as_sockaddr_in()?.ip()))).collect()
}

#[cfg(not(unix))]
fn interfaces() -> Vec<(String, Ipv4Addr)> {
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::on_tailnet;

    #[test]
    fn a_carriers_address_is_not_the_tailnets() {
        let carrier = ("wwan0".to_owned(), [100, 70, 0, 1].into());
        let tailscale = ("tailscale0".to_owned(), [100, 101, 2, 3].into());
        assert_eq!(on_tailnet(vec![carrier.clone()]), None);
        assert_eq!(on_tailnet(vec![carrier, tailscale]), Some([100, 101, 2, 3].into()));
    }
}
