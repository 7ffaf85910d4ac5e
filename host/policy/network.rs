//! Which URLs the host may request, and which addresses it may connect to for them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use url::{Host, Url};

/// How far the operator lets one peer's or one grant's requests go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// HTTPS to public addresses.
    Public,
    /// Also loopback and private ranges, and plain HTTP to those.
    Private,
}

/// What is allowed of the addresses behind one URL. Connections are shared only under the same rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AddressRule {
    reach: Reach,
    pub is_plain: bool,
    /// The admin listener's address, if the URL has its port.
    admin: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("it must be an http or https URL with no user name or password")]
    Malformed,
    #[error("it must use https, unless it is on a private network that the operator has allowed")]
    Plain,
    #[error("it is on a private network, which takes the operator's --allow-private")]
    Private,
    #[error("its address is link-local, reserved or the admin listener's, and is never allowed")]
    Forbidden,
}

enum Class {
    Public,
    Private,
    Forbidden,
}

impl Reach {
    pub fn of(allow_private: bool) -> Self {
        if allow_private { Self::Private } else { Self::Public }
    }
}

impl AddressRule {
    /// Judges all that the URL itself shows, a literal address included. A name's addresses are still to be checked.
    pub fn for_url(url: &Url, reach: Reach, admin: Option<SocketAddr>) -> Result<Self, Denial> {
        if !matches!(url.scheme(), "http" | "https") || !url.username().is_empty() || url.password().is_some() {
            return Err(Denial::Malformed);
        }
        let admin = admin.filter(|admin| Some(admin.port()) == url.port_or_known_default()).map(|admin| admin.ip());
        let rule = Self { reach, is_plain: url.scheme() == "http", admin };
        match url.host().ok_or(Denial::Malformed)? {
            Host::Ipv4(address) => rule.check(address.into())?,
            Host::Ipv6(address) => rule.check(address.into())?,
            // RFC 6761 section 6.3 makes these loopback.
            Host::Domain(name) if name.trim_end_matches('.').rsplit('.').next() == Some("localhost") => {
                rule.check(Ipv4Addr::LOCALHOST.into())?
            }
            Host::Domain(_) if rule.is_plain && reach == Reach::Public => return Err(Denial::Plain),
            Host::Domain(_) => {}
        }
        Ok(rule)
    }

    pub fn check(self, address: IpAddr) -> Result<(), Denial> {
        let address = address.to_canonical();
        // A listener on every interface may be behind any address, and loopback has many spellings.
        let is_admin = |admin: IpAddr| admin.is_unspecified() || admin == address || address.is_loopback();
        match classify(address) {
            Class::Private if self.reach == Reach::Public => Err(Denial::Private),
            Class::Forbidden => Err(Denial::Forbidden),
            _ if self.admin.map(|admin| admin.to_canonical()).is_some_and(is_admin) => Err(Denial::Forbidden),
            Class::Public if self.is_plain => Err(Denial::Plain),
            Class::Public | Class::Private => Ok(()),
        }
    }
}

/// After IANA's registries of special-purpose addresses, and the metadata services that lie outside link-local.
fn classify(address: IpAddr) -> Class {
    match address {
        IpAddr::V4(address) => match address.octets() {
            [100, 100, 100, 200] | [168, 63, 129, 16] => Class::Forbidden,
            [10 | 127, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] | [198, 18 | 19, ..] => {
                Class::Private
            }
            [0 | 224.., ..] | [169, 254, ..] | [192, 0, 0 | 2, _] | [192, 88, 99, _] => Class::Forbidden,
            [198, 51, 100, _] | [203, 0, 113, _] => Class::Forbidden,
            _ => Class::Public,
        },
        IpAddr::V6(Ipv6Addr::LOCALHOST) => Class::Private,
        IpAddr::V6(address) => match address.segments() {
            // NAT64 leads to the IPv4 address in its last 32 bits.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => classify(Ipv4Addr::from_bits(address.to_bits() as u32).into()),
            [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..] => Class::Forbidden,
            [0xfc00..=0xfdff, ..] => Class::Private,
            // Teredo and 6to4 tunnel to IPv4 addresses. The others are for documentation.
            [0x2001, ..0x200 | 0xdb8, ..] | [0x2002, ..] | [0x3fff, ..0x1000, ..] => Class::Forbidden,
            [0x2000..=0x3fff, ..] => Class::Public,
            _ => Class::Forbidden,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::Denial::*;
    use super::*;

    fn judge(url: &str, reach: Reach) -> Option<Denial> {
        AddressRule::for_url(&url.parse().unwrap(), reach, Some("127.0.0.1:8420".parse().unwrap())).err()
    }

    #[test]
    fn each_url_is_judged_with_and_without_allow_private() {
        let private = "127.0.0.1 2130706433 0x7f.1 [::1] [::ffff:10.0.0.1] 10.1.2.3 172.31.0.1 192.168.0.1 100.64.0.1 \
                       [fd12::1] [64:ff9b::a00:1] localhost a.localhost.";
        let forbidden = "169.254.169.254 [::ffff:a9fe:a9fe] [64:ff9b::a9fe:a9fe] [fe80::1] [fd00:ec2::254] 0.0.0.0 [::] \
                         100.100.100.200 224.0.0.1 255.255.255.255 [ff02::1] [2002:7f00:1::] [::7f00:1] 192.0.0.192";
        for (hosts, scheme, expected) in [
            ("example.com 8.8.8.8 172.32.0.1 [2606:4700::1] [64:ff9b::808:808]", "https", [None, None]),
            ("8.8.8.8", "http", [Some(Plain), Some(Plain)]),
            ("example.com", "http", [Some(Plain), None]),
            (private, "https", [Some(Private), None]),
            (private, "http", [Some(Private), None]),
            (forbidden, "https", [Some(Forbidden), Some(Forbidden)]),
            (
                "127.0.0.1:8420 127.0.0.2:8420 [::ffff:7f00:1]:8420 localhost:8420",
                "http",
                [Some(Private), Some(Forbidden)],
            ),
            ("user@example.com :secret@example.com", "https", [Some(Malformed), Some(Malformed)]),
            ("example.com", "ftp", [Some(Malformed), Some(Malformed)]),
        ] {
            for url in hosts.split_whitespace().map(|host| format!("{scheme}://{host}/hook")) {
                assert_eq!([judge(&url, Reach::Public), judge(&url, Reach::Private)], expected, "{url}");
            }
        }
    }

    #[test]
    fn a_name_is_held_to_the_rule_of_its_url() {
        let check = |url: &str, reach, address: &str| {
            AddressRule::for_url(&url.parse().unwrap(), reach, None).unwrap().check(address.parse().unwrap()).err()
        };
        assert_eq!(check("https://example.com", Reach::Public, "10.0.0.1"), Some(Private));
        assert_eq!(check("http://example.com", Reach::Private, "8.8.8.8"), Some(Plain));
        assert_eq!(check("http://example.com", Reach::Private, "10.0.0.1"), None);
    }
}
