//! The names of Writ's environment variables.

use super::Error;
use super::settings::KEYS;
use crate::policy::Limits;

const PREFIX: &str = "WRIT_";
/// Those that are no settings.
const OTHERS: [&str; 5] = ["HOME", "MASTER_KEY", "API_KEY", "REGISTRY_USER", "REGISTRY_PASSWORD"];

/// The setting that a variable sets, such as `limits.call_memory` for `WRIT_LIMITS_CALL_MEMORY`.
///
/// An unknown name is an error if it is close to a real one. Others pass, since Kubernetes gives every pod variables such
/// as `WRIT_PORT` for a service named `writ`.
pub(super) fn setting_of(variable: &str) -> Result<Option<String>, Error> {
    let Some(name) = variable.strip_prefix(PREFIX).filter(|name| !OTHERS.contains(name)) else { return Ok(None) };
    let key = name.to_lowercase();
    if let Some(limit) = key.strip_prefix("limits_") {
        return Ok(Some(format!("limits.{limit}")));
    }
    if KEYS.contains(&key.as_str()) {
        return Ok(Some(key));
    }
    let plain = KEYS.iter().chain(&OTHERS).map(|known| (known.to_lowercase(), ""));
    let limits =
        Limits::NAMES.iter().flat_map(|limit| [(format!("limits_{limit}"), ""), ((*limit).to_owned(), "limits_")]);
    let near = plain.chain(limits).map(|(known, missing)| (strsim::osa_distance(&key, &known), known, missing));
    match near.filter(|(typos, known, _)| *typos <= if known.len() <= 5 { 1 } else { 2 }).min() {
        Some((_, known, missing)) => Err(Error::Invalid(format!(
            "the variable {variable} is unknown, and would be ignored; did you mean {PREFIX}{}? Rename or unset it",
            format!("{missing}{known}").to_uppercase()
        ))),
        None => Ok(None),
    }
}
