//! `writ model test`: asks a model what a prompt skill would, through the same client.

use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::models::find_model;
use super::{Host, Result};
use crate::a2a::Trace;
use crate::a2a::text::excerpt;
use crate::client::Client;
use crate::client::model::{News, Prompt, Question, Said, Turn};
use crate::policy::{Model, Policy};

const FUNCTION: &str = "get_code";
const OUTPUT_TOKENS: u64 = 2_048;
/// A person is waiting, so a provider that keeps failing is given up on sooner than in a task.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);

#[derive(Serialize, JsonSchema)]
pub struct ModelTest {
    pub model: String,
    pub ok: bool,
    /// Those behind one that failed are left out.
    pub checks: Vec<ModelCheck>,
}

#[derive(Serialize, JsonSchema)]
pub struct ModelCheck {
    /// `answer`, `function call` or `function result`.
    pub check: &'static str,
    pub ok: bool,
    pub took_ms: u64,
    /// What the model or its provider said.
    pub detail: String,
}

struct Tester<'a> {
    host: &'a Host,
    client: &'a Client,
    policy: &'a Policy,
    model: &'a Model,
    checks: Vec<ModelCheck>,
}

/// Its few tokens count against no skill's budget.
pub async fn test(host: &Host, name: &str) -> Result<ModelTest> {
    run_checks(host, name, true).await
}

/// Only the first check: that it answers at all.
pub(super) async fn ask_once(host: &Host, name: &str) -> Result<ModelCheck> {
    Ok(run_checks(host, name, false).await?.checks.remove(0))
}

async fn run_checks(host: &Host, name: &str, with_functions: bool) -> Result<ModelTest> {
    let policy = host.policy().await?;
    let model = find_model(&policy, name)?;
    host.record("model.test", Some(format!("name={name}"))).await?;
    let mut tester = Tester { host, client: &*host.client().await?, policy: &policy, model, checks: Vec::new() };
    let ok = tester.check_answer().await.is_some() && (!with_functions || tester.check_functions().await.is_some());
    Ok(ModelTest { model: name.to_owned(), ok, checks: tester.checks })
}

fn user(text: &str) -> Turn {
    Turn::User { text: text.to_owned(), files: Vec::new() }
}

impl Tester<'_> {
    async fn check_answer(&mut self) -> Option<Said> {
        let has_text = |said: &Said| {
            if said.text.trim().is_empty() {
                Err("its answer is empty, as when a model spends all of `max_tokens` on thinking")
            } else {
                Ok(())
            }
        };
        self.check("answer", vec![user("Say hello.")], false, has_text).await
    }

    async fn check_functions(&mut self) -> Option<()> {
        let request = || user("Call get_code for the front door, and tell me the code.");
        let has_call = |said: &Said| match said.calls.iter().any(|call| call.name == FUNCTION) {
            true => Ok(()),
            false => Err("it called no function, so it can serve only skills that offer it none"),
        };
        let said = self.check("function call", vec![request()], true, has_call).await?;

        let code = rand::random_range(1_000..10_000).to_string();
        let results =
            Vec::from_iter(said.calls.iter().map(|call| Turn::Returned { id: call.id.clone(), output: code.clone() }));
        let turns = [request(), Turn::Assistant(said)].into_iter().chain(results).collect();
        let has_code =
            |said: &Said| if said.text.contains(&code) { Ok(()) } else { Err("it did not use the function's result") };
        self.check("function result", turns, true, has_code).await.map(drop)
    }

    async fn check(
        &mut self,
        check: &'static str,
        turns: Vec<Turn>,
        offers_function: bool,
        judge: impl FnOnce(&Said) -> std::result::Result<(), &'static str>,
    ) -> Option<Said> {
        let parameters =
            json!({ "type": "object", "properties": { "door": { "type": "string" } }, "required": ["door"] });
        let function =
            json!({ "name": FUNCTION, "description": "Gives the code of a door.", "parameters": parameters });
        let functions = Vec::from_iter(offers_function.then_some(function));
        let began = Instant::now();
        let question = Question {
            model: self.model.clone(),
            prompt: Prompt { system: "Be brief.".to_owned(), turns, functions, ..Prompt::default() },
            most_tokens: self.model.most_output_tokens().unwrap_or(OUTPUT_TOKENS),
            trace: Trace::start(),
            deadline: began + PATIENCE.min(self.client.limits.slow_call_timeout.duration()),
            is_streamed: true,
            budget: None,
        };
        let mut tell = |news| match news {
            News::Warning(warning) => self.host.warn(warning),
            News::Text(_) => {}
        };
        let said = self.client.ask_model(self.policy, &question, &mut tell).await.map(|completion| completion.said);
        let quote = |said: &Said| {
            let calls = said.calls.iter().map(|call| format!(" {}({})", call.name, call.arguments));
            excerpt(
                &self.client.scrubber(self.policy).text((said.text.clone() + &String::from_iter(calls)).trim()),
                200,
            )
        };
        let (ok, detail) = match &said {
            Ok(said) => {
                judge(said).map_or_else(|fault| (false, format!("{fault}: {}", quote(said))), |()| (true, quote(said)))
            }
            Err(error) => (false, error.for_operator()),
        };
        self.checks.push(ModelCheck { check, ok, took_ms: began.elapsed().as_millis() as u64, detail });
        said.ok().filter(|_| ok)
    }
}
