//! What a guest's tree needs to know of its mounts. Asking is no tool call, since it reaches nothing.

use std::path::PathBuf;

use super::{Broker, Stop};
use crate::artifact::Tool;
use crate::policy::capabilities::Capability;
use crate::policy::mount::Place;

impl Broker {
    pub(in crate::sandbox) async fn mount_names(&self, tool: Tool) -> Result<Vec<String>, Stop> {
        let policy = self.client.policy.current().await?;
        Ok(self.decider(&policy).list(&self.running, tool).unwrap_or_default())
    }

    /// The name of each of a tool's mounts, with the folder that it is for this caller.
    pub(in crate::sandbox) async fn mounted_folders<C: Capability<Action = String, Handle = Place>>(
        &self,
    ) -> Result<Vec<(String, PathBuf)>, Stop> {
        let policy = self.client.policy.current().await?;
        let decider = self.decider(&policy);
        let folder =
            |name| decider.decide::<C>(&self.running, &name).ok().map(|root| (name, root.handle().real_path()));
        Ok(decider.list(&self.running, C::TOOL).unwrap_or_default().into_iter().filter_map(folder).collect())
    }
}
