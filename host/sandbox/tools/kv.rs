//! `kv`: durable keys, private to the skill and, unless granted as shared, to the caller.

use super::using::over_limit;
use super::{Answer, Stop, Toolbox, Use, answer};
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
        answer(get(&self.tools, key).await)
    }

    async fn set(&mut self, key: String, value: Vec<u8>) -> Answer<()> {
        answer(write(&self.tools, "set", key, KvCondition::Always, Some(value)).await.map(drop))
    }

    async fn delete(&mut self, key: String) -> Answer<()> {
        answer(write(&self.tools, "delete", key, KvCondition::Always, None).await.map(drop))
    }

    async fn swap(&mut self, key: String, expected: Option<Vec<u8>>, value: Vec<u8>) -> Answer<bool> {
        answer(write(&self.tools, "swap", key, KvCondition::Holds(expected), Some(value)).await)
    }

    async fn keys(&mut self, prefix: String, after: Option<String>, limit: u32) -> Answer<Vec<String>> {
        answer(keys(&self.tools, prefix, after, limit).await)
    }
}

/// With the one space that the grant gives this call.
async fn open<'a>(tools: &'a Toolbox, function: &'static str) -> Result<(Use<'a>, KvSpace), Stop> {
    let used = tools.open(Tool::Kv, function).await?;
    let (space, rule) = tools.own.under(&used.rules);
    used.matched(rule);
    Ok((used, space))
}

async fn get(tools: &Toolbox, key: String) -> Result<Option<Vec<u8>>, Stop> {
    let (used, space) = open(tools, "get").await?;
    let work = async {
        check_key(&key)?;
        let value = tools.client.store.kv_get(space, key).await?;
        used.check_size(value.as_ref().map_or(0, Vec::len)).map(|()| value)
    };
    used.close(work.await)
}

async fn keys(tools: &Toolbox, prefix: String, after: Option<String>, limit: u32) -> Result<Vec<String>, Stop> {
    let (used, space) = open(tools, "keys").await?;
    let work = async {
        [Some(&prefix), after.as_ref()]
            .into_iter()
            .flatten()
            .filter(|key| !key.is_empty())
            .try_for_each(|key| check_key(key))?;
        let keys = tools.client.store.kv_keys(space, prefix, after, limit.min(MAX_KEYS_LISTED)).await?;
        used.check_size(keys.iter().map(String::len).sum()).map(|()| keys)
    };
    used.close(work.await)
}

async fn write(
    tools: &Toolbox,
    function: &'static str,
    key: String,
    condition: KvCondition,
    value: Option<Vec<u8>>,
) -> Result<bool, Stop> {
    let (used, space) = open(tools, function).await?;
    let work = async {
        check_key(&key)?;
        // A value that could not be read back is not stored.
        used.check_size(value.as_ref().map_or(0, Vec::len))?;
        let (quota, record) = (used.limits.kv_bytes, used.record_for_effect().await?);
        match tools
            .client
            .store
            .kv_write(KvWrite { task: tools.task, space, key, value, condition, quota, record })
            .await
        {
            Err(store::Error::OverQuota) => Err(over_limit(format!("the stored keys would pass {quota}; delete some"))),
            written => Ok(written.inspect(|_| used.note(|entry| entry.is_recorded = true))?),
        }
    };
    used.close(work.await)
}

fn check_key(key: &str) -> Result<(), ToolError> {
    if (1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Ok(());
    }
    Err(ToolError::Invalid(format!("a key must have 1 to {MAX_KEY_BYTES} bytes")))
}
