//! Gives each skill a linker of its own, holding what it imports and nothing else.

use wasmtime::component::{Component, InstancePre, Linker};

use super::bindings::HandlerOnlyPre;
use super::call::Guest;
use super::{Error, tools, wasi};
use crate::artifact::{Class, Fault, Manifest, Tool};
use crate::policy::Admitted;

/// A skill that is compiled and linked. Every call makes a fresh instance of it.
pub struct Prepared {
    pub(super) entry: Entry,
    admitted: Admitted,
}

/// What a call enters.
pub(super) enum Entry {
    Handler(HandlerOnlyPre<Guest>),
    /// One of those that its declaration lists.
    Function(InstancePre<Guest>),
}

impl Prepared {
    pub fn admitted(&self) -> &Admitted {
        &self.admitted
    }

    pub(super) fn engine(&self) -> &wasmtime::Engine {
        match &self.entry {
            Entry::Handler(pre) => pre.engine(),
            Entry::Function(pre) => pre.engine(),
        }
    }
}

pub(super) fn prepare(component: &Component, admitted: &Admitted) -> Result<Prepared, Error> {
    let manifest = admitted.manifest();
    let mut linker = Linker::new(component.engine());
    link_imports(manifest, &mut linker)
        .map_err(|error| Error::Host(format!("cannot set up the skill's imports: {error}")))?;

    // The second lock. What can still fail here is a WASI import with other functions or types than WASI's.
    let entry = linker.instantiate_pre(component).and_then(|pre| match admitted.declaration().functions.is_empty() {
        true => HandlerOnlyPre::new(pre).map(Entry::Handler),
        false => Ok(Entry::Function(pre)),
    });
    let entry = entry.map_err(|error| {
        // wasmtime names the import only in its message, which is searched for the wording of ours and for nothing else.
        let error = error.to_string();
        let import =
            manifest.imports.iter().map(|import| &import.name).find(|name| error.contains(&format!("`{name}`")));
        let message = format!("{} does not match the host's definition", import.map_or("its handler", String::as_str));
        let problem = Fault::ContractMismatch.problem(message, "rebuild it against wit/ and an unchanged WASI 0.2");
        Error::Refused(crate::artifact::Problem { import: import.cloned(), ..problem })
    })?;
    Ok(Prepared { entry, admitted: admitted.clone() })
}

/// Admission proved that each imported tool is declared and granted. One that is only declared is left out.
fn link_imports(manifest: &Manifest, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let imports = |tool: Tool, is_of_contract: bool| {
        let mut all = manifest.imports.iter();
        all.any(|import| import.class == Class::Tool(tool) && import.is_of_contract() == is_of_contract)
    };
    Tool::ALL.into_iter().filter(|tool| imports(*tool, true)).try_for_each(|tool| tools::link(tool, linker))?;
    if imports(Tool::Http, false) {
        wasi::link_http(linker)?;
    }
    manifest.baseline().into_iter().try_for_each(|name| wasi::link(name, manifest, linker))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::artifact::{BASELINE, examples};
    use crate::policy::{Grant, admit};
    use crate::sandbox::engine;

    #[test]
    fn what_is_not_granted_is_not_linked_even_if_admission_were_fooled() {
        let engine = engine::build(None).unwrap();
        let echo = examples::find("echo").unwrap();
        let notes = examples::find("notes").unwrap();
        let uses_kv = Component::from_binary(&engine, notes.bytes()).unwrap();
        let mut grant = Grant::default();
        grant.add(Tool::Kv, []);
        assert!(prepare(&uses_kv, &admit(notes.manifest(), &grant).unwrap()).is_ok());

        let admitted_without_kv = admit(echo.manifest(), &Grant::default()).unwrap();
        let Err(Error::Refused(problem)) = prepare(&uses_kv, &admitted_without_kv) else { panic!("kv was linked") };
        assert_eq!(problem.reason, Fault::ContractMismatch);
    }

    #[test]
    fn every_baseline_interface_that_admission_allows_can_be_linked() {
        let mut linker = Linker::new(&engine::build(None).unwrap());
        for name in BASELINE {
            wasi::link(name, examples::find("echo").unwrap().manifest(), &mut linker).unwrap();
        }
    }
}
