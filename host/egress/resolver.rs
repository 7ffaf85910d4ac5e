//! Resolves a name, and hands the connector its addresses only if every one of them is allowed.

use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::policy::network::AddressRule;

pub(super) struct Checked(pub AddressRule);

impl Resolve for Checked {
    fn resolve(&self, name: Name) -> Resolving {
        let rule = self.0;
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            found.iter().try_for_each(|address| rule.check(address.ip()))?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}
