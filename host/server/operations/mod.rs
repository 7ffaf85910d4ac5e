//! The operator's actions as one table. The admin API, its OpenAPI description, the console's forms and `writ mcp` are
//! all made from it, so a new action takes a function in `manage`, an entry here, and its arguments in `cli`.

mod agents;
mod assistant;
mod calling;
mod confirmations;
mod credentials;
mod input;
mod mcp_servers;
mod output;
mod peers;
mod policy;
mod review;
mod schemas;
mod skills;
mod tasks;
mod trail;

use std::collections::BTreeMap;

pub(super) use assistant::operations as for_assistants;
use futures_util::future::LocalBoxFuture;
use http::Method;
pub(super) use input::Input;
pub(super) use output::{Download, Reply, Returns};
use schemars::SchemaGenerator;
pub(super) use schemas::schema_settings;
use serde_json::Value;

use crate::a2a::Json;
use crate::manage::{Error, Host, Result};

const YES: &str = "yes";

pub(super) struct Operation {
    /// Only a GET changes nothing, and calls no peer.
    pub method: Method,
    /// Below `/api/v1`. Each `{name}` is a key of the input.
    pub path: &'static str,
    pub name: &'static str,
    pub summary: &'static str,
    /// The module that it is listed under.
    pub group: &'static str,
    pub marks: &'static [Mark],
    pub input_schema: Value,
    /// The keys of its input, as a form should list them.
    pub order: &'static [&'static str],
    pub returns: fn(&mut SchemaGenerator) -> Returns,
    run: fn(Host, Input, Vec<u8>) -> LocalBoxFuture<'static, Result<Reply>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    /// It ends or destroys something, or lets others in, so the console asks first.
    Asks,
    /// Its body is a skill's file, and not JSON.
    TakesFile,
    /// Its JSON holds skills' files.
    Large,
    /// A key with the scope `confirm` may use it.
    Confirms,
}

/// Each entry is a summary, any marks, a method, a path, a name, the keys of its input, the type of its output, and what
/// it does. All that may change the host also take the key `yes`.
macro_rules! operations {
    ($host:ident, $file:ident; $(
        #[doc = $summary:literal]
        $(#[$mark:ident])*
        $method:ident $path:literal $name:ident($($(#[$attribute:meta])* $key:ident: $type:ty),* $(,)?) -> $output:ty $body:block
    )*) => {
        pub(in crate::server) fn operations() -> Vec<super::Operation> {
            vec![$({
                #[derive(serde::Deserialize, schemars::JsonSchema)]
                #[serde(deny_unknown_fields)]
                struct Keys { $($(#[$attribute])* $key: $type),* }
                super::Operation {
                    method: http::Method::$method,
                    path: $path,
                    name: stringify!($name),
                    summary: $summary.trim(),
                    group: module_path!().rsplit(':').next().unwrap_or_default(),
                    marks: &[$(super::Mark::$mark),*],
                    input_schema: super::with_yes(super::schemas::of_input::<Keys>(), http::Method::$method, $path),
                    order: &[$(stringify!($key)),*],
                    returns: <$output as super::output::Output>::returns,
                    run: |$host, input, file| Box::pin(async move {
                        #[allow(unused_variables, reason = "few operations take a file")]
                        let $file = file;
                        let Keys { $($key),* } = super::input::read(&input)?;
                        let output: $output = $body;
                        Ok(super::output::Output::into_reply(output))
                    }),
                }
            }),*]
        }
    };
}
use operations;

pub(super) fn all() -> Vec<Operation> {
    let groups = [
        agents::operations(),
        skills::operations(),
        peers::operations(),
        calling::operations(),
        tasks::operations(),
        confirmations::operations(),
        trail::operations(),
        review::operations(),
        policy::operations(),
        credentials::operations(),
        mcp_servers::operations(),
    ];
    groups.into_iter().flatten().collect()
}

impl Operation {
    /// On a thread of its own, since some compute for long. It runs to its end even if nobody waits for it. An answer that
    /// is an object gets the action's `warnings`.
    pub async fn run(&self, host: Host, mut input: Input, file: Vec<u8>) -> Result<Reply> {
        let takes_yes = self.keys().any(|(key, _)| key == YES);
        let yes = takes_yes.then(|| input.remove(YES)).flatten().map(|yes| yes.decode::<Option<bool>>());
        let yes = yes.transpose().map_err(|_| Error::Refused(format!("`{YES}`: expected true or false")))?;
        let (warned, warnings) = std::sync::mpsc::channel();
        // The receiver is gone if nobody waits for the result.
        let host = host.answered(yes.flatten() == Some(true), move |text| drop(warned.send(text.to_owned())));
        let run = self.run;
        let runtime = tokio::runtime::Handle::current();
        let done = tokio::task::spawn_blocking(move || runtime.block_on(run(host, input, file))).await;
        let reply =
            done.unwrap_or_else(|_| Err(crate::a2a::Reason::Internal.because("the host failed; see its log").into()))?;
        let warnings = Vec::from_iter(warnings.try_iter());
        if let Reply::Json(json) = &reply
            && !warnings.is_empty()
            && let Ok(mut keys) =
                serde_json::from_str::<BTreeMap<String, Box<serde_json::value::RawValue>>>(json.as_str())
        {
            keys.extend(serde_json::value::to_raw_value(&warnings).map(|list| ("warnings".to_owned(), list)));
            return Ok(Reply::Json(Json::of(&keys)));
        }
        Ok(reply)
    }

    pub fn is(&self, mark: Mark) -> bool {
        self.marks.contains(&mark)
    }

    pub fn keys(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.input_schema["properties"].as_object().into_iter().flatten()
    }
}

/// An operation without a path is a call to a peer, which changes no policy.
fn with_yes(mut schema: Value, method: Method, path: &str) -> Value {
    if method != Method::GET && !path.is_empty() {
        let description =
            "Grant what a skill asks for, and go ahead with a change that blocks, strands or removes something.";
        schema["properties"][YES] =
            serde_json::json!({ "type": "boolean", "default": false, "description": description });
    }
    schema
}

/// A server has set its own before any operation runs.
fn no_log(_: &crate::policy::Permit, _: crate::a2a::TaskId, _: &str) {}
