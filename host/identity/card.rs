//! An agent's card, as a stranger or one peer sees it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::artifact::Declaration;
use crate::config::PublicUrl;
use crate::policy::{Agent, Peer, Policy};

/// What is listed for a skill that names no media types, and so takes or gives any.
const USUAL_MODES: [&str; 2] = ["text/plain", "application/json"];

/// The card that clients of both 1.0 and 0.3 read: 0.3's endpoint keys beside 1.0's, and security in
/// 1.0's form alone, because some clients refuse a scheme that has both spellings.
pub fn card(policy: &Policy, agent: &Agent, peer: Option<&Peer>, url: &PublicUrl) -> Value {
    let rpc = url.rpc(&agent.name);
    let skills: Vec<&Declaration> = policy.listed_skills(agent.id, peer).map(|skill| &skill.declaration).collect();
    let interface = |version: &str| json!({ "url": rpc, "protocolBinding": "JSONRPC", "protocolVersion": version });
    json!({
        "name": agent.name,
        "description": agent.description.as_deref().unwrap_or("An agent whose skills each run in a WebAssembly sandbox."),
        "version": env!("CARGO_PKG_VERSION"),
        "protocolVersion": "0.3.0",
        "url": rpc,
        "preferredTransport": "JSONRPC",
        "supportedInterfaces": [interface("1.0"), interface("0.3")],
        "capabilities": { "streaming": false, "pushNotifications": false },
        "securitySchemes": { "bearer": { "httpAuthSecurityScheme": { "scheme": "bearer" } } },
        "securityRequirements": [{ "schemes": { "bearer": { "list": ["a2a"] } } }],
        "defaultInputModes": default_modes(skills.iter().map(|skill| &skill.input_modes)),
        "defaultOutputModes": default_modes(skills.iter().map(|skill| &skill.output_modes)),
        "skills": skills.iter().map(|skill| entry(skill)).collect::<Vec<_>>(),
    })
}

fn entry(skill: &Declaration) -> Value {
    // A2A wants at least one tag.
    let tags = if skill.tags.is_empty() { std::slice::from_ref(&skill.name) } else { &skill.tags };
    let mut entry = json!({ "id": skill.name, "name": skill.name, "description": skill.description, "tags": tags });
    for (key, list) in
        [("examples", &skill.examples), ("inputModes", &skill.input_modes), ("outputModes", &skill.output_modes)]
    {
        if !list.is_empty() {
            entry[key] = json!(list);
        }
    }
    entry
}

/// Every mode of the listed skills.
fn default_modes<'a>(lists: impl Iterator<Item = &'a Vec<String>>) -> BTreeSet<&'a str> {
    let mut modes = BTreeSet::new();
    for list in lists {
        modes.extend(list.iter().map(String::as_str).chain(USUAL_MODES.into_iter().filter(|_| list.is_empty())));
    }
    if modes.is_empty() { USUAL_MODES.into() } else { modes }
}
