//! The operator's actions as one table, from which the admin API, its OpenAPI description and `writ mcp` are all made.

mod activity;
mod agents;
mod assistant;
mod peers;
mod skills;

use std::str::FromStr;

pub(super) use assistant::operations as for_assistants;
use futures_util::future::LocalBoxFuture;
use http::Method;
use serde_json::{Map, Value};

use crate::a2a::text::excerpt;
use crate::manage::{Error, Host, Result};

const YES: &str = "yes";

pub(super) struct Operation {
    /// Only a GET changes nothing.
    pub method: Method,
    /// Below `/api/v1`. Each `{name}` is a key of the input.
    pub path: &'static str,
    pub name: &'static str,
    pub summary: &'static str,
    pub input_schema: Value,
    run: fn(Host, Value, Vec<u8>) -> LocalBoxFuture<'static, Result<Value>>,
}

/// Each entry is a summary, a method, a path, a name, the keys of its input, and what it does. All that may change the
/// host also take the key `yes`.
macro_rules! operations {
    ($host:ident, $file:ident; $(
        #[doc = $summary:literal]
        $method:ident $path:literal $name:ident($($(#[$attribute:meta])* $key:ident: $type:ty),* $(,)?) $body:block
    )*) => {
        pub(in crate::server) fn operations() -> Vec<super::Operation> {
            vec![$({
                #[derive(serde::Deserialize, schemars::JsonSchema)]
                #[serde(deny_unknown_fields)]
                struct Input { $($(#[$attribute])* $key: $type),* }
                super::Operation {
                    method: http::Method::$method,
                    path: $path,
                    name: stringify!($name),
                    summary: $summary.trim(),
                    input_schema: super::with_yes(super::schema_of::<Input>(), http::Method::$method, $path),
                    run: |$host, input, file| Box::pin(async move {
                        #[allow(unused_variables, reason = "few operations take a file")]
                        let $file = file;
                        let Input { $($key),* } = serde_json::from_value(input).map_err(super::invalid)?;
                        let output = $body;
                        Ok(serde_json::json!(output))
                    }),
                }
            }),*]
        }
    };
}
use operations;

pub(super) fn all() -> Vec<Operation> {
    [agents::operations(), skills::operations(), peers::operations(), activity::operations()]
        .into_iter()
        .flatten()
        .collect()
}

impl Operation {
    /// On a thread of its own, since some compute for long. It runs to its end even if nobody waits for it.
    pub async fn run(&self, host: Host, mut input: Map<String, Value>, file: Vec<u8>) -> Result<Value> {
        let takes_yes = self.keys().any(|(key, _)| key == YES);
        let yes = takes_yes.then(|| input.remove(YES)).flatten().map(serde_json::from_value::<Option<bool>>);
        let (warned, warnings) = std::sync::mpsc::channel();
        // The receiver is gone if nobody waits for the result.
        let host = host.answered(yes.transpose().map_err(invalid)?.flatten() == Some(true), move |text| {
            drop(warned.send(text.to_owned()))
        });
        let run = self.run;
        let runtime = tokio::runtime::Handle::current();
        let done = tokio::task::spawn_blocking(move || runtime.block_on(run(host, input.into(), file))).await;
        let mut output =
            done.unwrap_or_else(|_| Err(crate::a2a::Reason::Internal.because("the host failed; see its log").into()))?;
        let warnings = Vec::from_iter(warnings.try_iter());
        if let Some(output) = output.as_object_mut().filter(|_| !warnings.is_empty()) {
            output.insert("warnings".to_owned(), warnings.into());
        }
        Ok(output)
    }

    /// Its body is a skill's file, and not JSON.
    pub fn takes_file(&self) -> bool {
        matches!(self.name, "preview_skill" | "add_skill")
    }

    pub fn keys(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.input_schema["properties"].as_object().into_iter().flatten()
    }
}

fn schema_of<T: schemars::JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.into()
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

fn invalid(error: serde_json::Error) -> Error {
    Error::Refused(format!("the input cannot be read: {}", excerpt(&error.to_string(), 300)))
}

fn parsed<T: FromStr<Err: std::fmt::Display>>(key: &str, text: &str) -> Result<T> {
    text.parse().map_err(|cause| Error::Refused(format!("`{key}`: {cause}")))
}

fn optional<T: FromStr<Err: std::fmt::Display>>(key: &str, text: Option<String>) -> Result<Option<T>> {
    text.map(|text| parsed(key, &text)).transpose()
}

/// A server has set its own before any operation runs.
fn no_log(_: &crate::policy::Permit, _: crate::a2a::TaskId, _: &str) {}
