//! Internals for benchmarks and fuzzing. Unstable: any release may change or remove anything here.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::a2a::{Message, Part, Role, TaskId};
use crate::artifact::examples;
use crate::client::Client;
use crate::config::{Home, Settings};
use crate::manage::{Consent, Host};
use crate::policy::rules::KvSpace;
use crate::policy::{Caller, Permit, admit};
use crate::sandbox::{Call, Input, Log, Outcome, Output, Prepared, Sandbox, Toolbox};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An example skill, installed and linked, to be called without the task, store and HTTP around it.
pub struct SandboxedSkill {
    sandbox: Arc<Sandbox>,
    client: Arc<Client>,
    skill: Arc<Prepared>,
    permit: Permit,
    task: TaskId,
}

impl SandboxedSkill {
    /// `compiler` is the `writ` program, and `home` an empty folder.
    pub async fn new(example: &str, pooling: bool, compiler: &Path, home: &Path) -> Result<Self> {
        let file = Arc::new(examples::find(example).ok_or("no such example")?);
        let settings = Settings { pooling, ..Settings::default() };
        let (host, _) = Host::init(Home::locate(Some(home.to_owned()))?, settings, compiler.to_owned(), None).await?;
        host.add_skill(None, &file, Consent { yes: true, expose: false }).await?;

        let (sandbox, policy) = (host.sandbox().await?.clone(), host.policy().await?);
        let caller = Caller::operator(policy.default_agent().ok_or("no agent")?.id);
        let permit = policy.permit(&caller, policy.choose_skill(&caller, None)?)?;
        let admitted = admit(file.manifest(), &permit.skill.grant).map_err(|_| "not admitted")?;
        let skill = Arc::new(sandbox.prepare(&admitted, &file).await?);

        Ok(Self { sandbox, client: host.client().await?, skill, permit, task: TaskId::generate() })
    }

    /// Makes an instance, calls it with `text`, checks its output and drops it. Returns the first part that it made.
    pub async fn call(&self, text: &str) -> Result<Option<String>> {
        let (limits, message) = (self.sandbox.limits(), Message::new(Role::User, vec![Part::text(text)]));
        let input = Input {
            task: self.task,
            context: "context",
            caller: self.permit.caller_name(),
            message: &message,
            history: &[],
            state: None,
            settings: &BTreeMap::new(),
            metadata: None,
            accepted_modes: &[],
        };
        let tools = Toolbox {
            client: self.client.clone(),
            sandbox: self.sandbox.clone(),
            io: tokio::runtime::Handle::current(),
            deadline: std::time::Instant::now() + limits.call_timeout.duration(),
            caller: Caller::operator(self.permit.agent.id),
            permit: self.permit.clone(),
            digest: self.permit.skill.digest,
            task: self.task,
            trace: crate::a2a::Trace::named(self.task.to_string()),
            own: KvSpace { skill: self.permit.skill.id, owner: self.permit.agent.id.into(), context: String::new() },
            signals: tokio::sync::mpsc::unbounded_channel().0,
            ledger: Default::default(),
        };
        let call = Call {
            skill: self.skill.clone(),
            request: input.into(),
            limits: limits.for_skill(&self.permit.skill),
            output: Output::new(&self.sandbox, None, 0, &[]),
            tools,
            log: Log::new(limits.call_log),
        };
        let Outcome::Completed { artifacts, .. } = self.sandbox.run(call, ()).await?.outcome else { return Ok(None) };
        Ok(artifacts.into_iter().flat_map(|artifact| artifact.parts).find_map(|part| match part.content {
            crate::a2a::Content::Text(text) => Some(text),
            _ => None,
        }))
    }
}
