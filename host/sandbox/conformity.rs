//! Holds a skill's input and output to its schemas, on threads of low priority and within the memory budget.

use tokio::runtime::Handle;

use super::Sandbox;
use crate::a2a::{Json, Part};
use crate::artifact::Schema;
use crate::policy::Budget;

/// How many times its length a JSON text can take once it is parsed.
const EXPANSION: usize = 64;

/// Checks data parts against one schema.
#[derive(Clone)]
pub struct Checker {
    schema: Schema,
    compute: Handle,
    budget: Budget,
}

pub enum Mismatch {
    /// What is wrong, and where.
    Data(String),
    NoMemory,
}

impl Sandbox {
    pub fn checker(&self, schema: Option<&Schema>) -> Option<Checker> {
        let compute = || self.scheduler.compute().clone();
        schema.map(|schema| Checker { schema: schema.clone(), compute: compute(), budget: self.budget.clone() })
    }
}

impl Checker {
    pub async fn check(&self, parts: &[Part]) -> Result<(), Mismatch> {
        let data: Vec<Json> = parts.iter().filter_map(Part::data).cloned().collect();
        let Some(longest) = data.iter().map(|json| json.as_str().len()).max() else { return Ok(()) };
        let schema = self.schema.clone();
        let mut held = self.budget.reserve();
        if !held.grow(longest * EXPANSION) {
            return Err(Mismatch::NoMemory);
        }
        let checked = self.compute.spawn_blocking(move || {
            let _held = held;
            data.iter().try_for_each(|json| schema.check(json))
        });
        checked.await.unwrap_or_else(|_| Err("it could not be checked".to_owned())).map_err(Mismatch::Data)
    }
}
