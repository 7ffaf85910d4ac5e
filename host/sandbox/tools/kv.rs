//! `kv`: durable keys, private to the skill and, unless granted as shared, to the caller.

use crate::policy::Denied;
use crate::policy::capabilities::kv::Kv;
use crate::sandbox::bindings::bind_tool;
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::broker::{Answer, Broker, Repeat, Stop, ToolCall, Verbatim};
use crate::sandbox::call::Guest;
use crate::store::{self, KvCondition, KvWrite};

const MAX_KEY_BYTES: usize = 1_024;
const MAX_KEYS_LISTED: u32 = 1_000;

bind_tool!(kv, "import writ:skill/kv@1.0.0;");

impl wit::Host for Guest {
    async fn get(&mut self, key: String) -> Answer<Option<Vec<u8>>> {
        let ticket = self.broker.ticket("get", |arguments| _ = arguments.add("key", &key));
        self.broker.call(ticket, (), |call| get(call, key)).await
    }

    async fn set(&mut self, key: String, value: Vec<u8>) -> Answer<()> {
        Ok(change(&self.broker, "set", key, KvCondition::Always, Some(value)).await?.map(drop))
    }

    async fn delete(&mut self, key: String) -> Answer<()> {
        Ok(change(&self.broker, "delete", key, KvCondition::Always, None).await?.map(drop))
    }

    async fn swap(&mut self, key: String, expected: Option<Vec<u8>>, value: Vec<u8>) -> Answer<bool> {
        change(&self.broker, "swap", key, KvCondition::Holds(expected), Some(value)).await
    }

    async fn keys(&mut self, prefix: String, after: Option<String>, limit: u32) -> Answer<Vec<String>> {
        let ticket = self.broker.ticket("keys", |arguments| {
            arguments.add("prefix", &prefix).add_each("after", &after).add("limit", limit.to_string());
        });
        self.broker.call(ticket, (), |call| keys(call, prefix, after, limit)).await
    }
}

async fn get(call: ToolCall<'_, Kv>, key: String) -> Result<Verbatim<Option<Vec<u8>>>, Stop> {
    check_key(&key)?;
    let Some(stored) = call.broker.client.store.kv_get(call.handle.clone(), key.clone()).await? else {
        return Ok(Verbatim(None));
    };
    call.check_size(stored.content.len())?;
    match stored.is_steered {
        true => call.note_stored_by_steered_task(Some(&key)),
        false => call.note_answer(std::iter::once_with(|| String::from_utf8_lossy(&stored.content))),
    }
    Ok(Verbatim(Some(stored.content)))
}

async fn keys(
    call: ToolCall<'_, Kv>,
    prefix: String,
    after: Option<String>,
    limit: u32,
) -> Result<Verbatim<Vec<String>>, Stop> {
    [Some(&prefix), after.as_ref()]
        .into_iter()
        .flatten()
        .filter(|key| !key.is_empty())
        .try_for_each(|key| check_key(key))?;
    let keys = call.broker.client.store.kv_keys(call.handle.clone(), prefix, after, limit.min(MAX_KEYS_LISTED)).await?;
    call.check_size(keys.iter().map(|key| key.content.len()).sum())?;
    keys.iter()
        .find(|key| key.is_steered)
        .into_iter()
        .for_each(|key| call.note_stored_by_steered_task(Some(&key.content)));
    Ok(Verbatim(keys.into_iter().map(|key| key.content).collect()))
}

async fn change(
    broker: &Broker,
    function: &'static str,
    key: String,
    condition: KvCondition,
    value: Option<Vec<u8>>,
) -> Answer<bool> {
    let ticket = broker.ticket(function, |arguments| {
        arguments.add("key", &key).add_each("value", &value);
        match &condition {
            KvCondition::Always => {}
            KvCondition::Holds(Some(expected)) => _ = arguments.add("if it holds", expected),
            KvCondition::Holds(None) => _ = arguments.add("if it is", "absent"),
        }
    });
    broker.call(ticket, (), |call| write(call, key, condition, value)).await
}

async fn write(
    call: ToolCall<'_, Kv>,
    key: String,
    condition: KvCondition,
    value: Option<Vec<u8>>,
) -> Result<Verbatim<bool>, Stop> {
    check_key(&key)?;
    // A value that could not be read back is not stored.
    call.check_size(value.as_ref().map_or(0, Vec::len))?;
    let Broker { client, task, .. } = call.broker;
    let space = call.handle.clone();
    let is_steered = call.was_steered;
    let quota = call.limits.kv_bytes;
    let write = |records, log: Option<_>| {
        let log = log.zip(call.number);
        client.store.kv_write(KvWrite { task: *task, space, key, value, is_steered, condition, quota, log, records })
    };
    // The store keeps the answer with the write, so a run that finds none knows that nothing was written.
    match call.commit(Repeat::IsSafe, write).await {
        Err(store::Error::OverQuota) => {
            Err(Denied::over_limit(format!("the stored keys would pass {quota}; delete some")).into())
        }
        written => Ok(Verbatim(written?)),
    }
}

fn check_key(key: &str) -> Result<(), ToolError> {
    if (1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Ok(());
    }
    Err(ToolError::Invalid(format!("a key must have 1 to {MAX_KEY_BYTES} bytes")))
}
