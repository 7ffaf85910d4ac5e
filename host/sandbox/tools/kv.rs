//! `kv`: durable keys, private to the skill and, unless granted as shared, to the caller.

use super::{Answer, Signal, Stop, ToolUse, Toolbox, answer};
use crate::artifact::Tool;
use crate::policy::rules::KvSpace;
use crate::sandbox::bindings::kv;
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::call::Guest;
use crate::store::{self, KvCondition, KvWrite};

const MAX_KEY_BYTES: usize = 1_024;
const MAX_KEYS_LISTED: u32 = 1_000;

impl kv::Host for Guest {
    async fn get(&mut self, key: String) -> Answer<Option<Vec<u8>>> {
        answer(async { Space::open(&mut self.tools, "get").await?.get(key).await }.await)
    }

    async fn set(&mut self, key: String, value: Vec<u8>) -> Answer<()> {
        let write =
            async { Space::open(&mut self.tools, "set").await?.write(key, KvCondition::Always, Some(value)).await };
        answer(write.await.map(drop))
    }

    async fn delete(&mut self, key: String) -> Answer<()> {
        let write = async { Space::open(&mut self.tools, "delete").await?.write(key, KvCondition::Always, None).await };
        answer(write.await.map(drop))
    }

    async fn swap(&mut self, key: String, expected: Option<Vec<u8>>, value: Vec<u8>) -> Answer<bool> {
        let condition = KvCondition::Holds(expected);
        answer(async { Space::open(&mut self.tools, "swap").await?.write(key, condition, Some(value)).await }.await)
    }

    async fn keys(&mut self, prefix: String, after: Option<String>, limit: u32) -> Answer<Vec<String>> {
        answer(async { Space::open(&mut self.tools, "keys").await?.keys(prefix, after, limit).await }.await)
    }
}

/// The one space that the grant gives this call.
struct Space<'a> {
    tools: &'a Toolbox,
    space: KvSpace,
    used: ToolUse,
}

impl<'a> Space<'a> {
    async fn open(tools: &'a mut Toolbox, function: &'static str) -> Result<Self, Stop> {
        let rules = tools.open(Tool::Kv, function).await?;
        let (space, rule) = tools.private_keys.under(&rules);
        Ok(Self { tools, space, used: ToolUse { tool: Tool::Kv, function, rule: Some(rule), denied: None } })
    }

    async fn get(self, key: String) -> Result<Option<Vec<u8>>, Stop> {
        check_key(&key)?;
        self.tools.signal(Signal::Used(self.used));
        let value = self.tools.store.kv_get(self.space.clone(), key).await?;
        self.check_size(value.as_ref().map_or(0, Vec::len))?;
        Ok(value)
    }

    async fn keys(self, prefix: String, after: Option<String>, limit: u32) -> Result<Vec<String>, Stop> {
        [Some(&prefix), after.as_ref()]
            .into_iter()
            .flatten()
            .filter(|key| !key.is_empty())
            .try_for_each(|key| check_key(key))?;
        self.tools.signal(Signal::Used(self.used));
        let keys = self.tools.store.kv_keys(self.space.clone(), prefix, after, limit.min(MAX_KEYS_LISTED)).await?;
        self.check_size(keys.iter().map(String::len).sum())?;
        Ok(keys)
    }

    async fn write(self, key: String, condition: KvCondition, value: Option<Vec<u8>>) -> Result<bool, Stop> {
        check_key(&key)?;
        // A value that could not be read back is not stored.
        self.check_size(value.as_ref().map_or(0, Vec::len))?;
        let (task, quota) = (self.tools.task, self.tools.limits.kv_bytes);
        let record = self.tools.before_effect(self.used).await?;
        match self
            .tools
            .store
            .kv_write(KvWrite { task, space: self.space.clone(), key, value, condition, quota, record })
            .await
        {
            Err(store::Error::OverQuota) => {
                Err(self.over_limit(format!("the stored keys would pass {quota}; delete some")))
            }
            written => Ok(written?),
        }
    }

    fn check_size(&self, bytes: usize) -> Result<(), Stop> {
        let limit = self.tools.limits.tool_reply;
        if bytes > limit.bytes() {
            Err(self.over_limit(format!("one value or list may have {limit} at most")))
        } else {
            Ok(())
        }
    }

    fn over_limit(&self, detail: String) -> Stop {
        self.tools.signal(Signal::Used(ToolUse { denied: Some("OVER_LIMIT"), ..self.used }));
        ToolError::OverLimit(detail).into()
    }
}

fn check_key(key: &str) -> Result<(), ToolError> {
    if (1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Ok(());
    }
    Err(ToolError::Invalid(format!("a key must have 1 to {MAX_KEY_BYTES} bytes")))
}
