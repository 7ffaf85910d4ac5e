//! Gives each skill a linker of its own, holding what it imports and nothing else.

use wasmtime::component::{Component, Linker};

use super::bindings::HandlerOnlyPre;
use super::call::Guest;
use super::{Error, baseline, tools};
use crate::artifact::Fault;
use crate::policy::Admitted;

/// A skill that is compiled and linked. Every call makes a fresh instance of it.
pub struct Prepared {
    pub(super) pre: HandlerOnlyPre<Guest>,
    admitted: Admitted,
}

impl Prepared {
    pub fn admitted(&self) -> &Admitted {
        &self.admitted
    }
}

pub(super) fn prepare(component: &Component, admitted: &Admitted) -> Result<Prepared, Error> {
    let manifest = admitted.manifest();
    let mut linker = Linker::new(component.engine());
    // Admission proved that each imported tool is declared and granted. One that is only declared is left out.
    let linked = (manifest.imported_tools().into_iter().try_for_each(|tool| tools::link(tool, &mut linker)))
        .and_then(|()| manifest.baseline().into_iter().try_for_each(|name| baseline::link(name, &mut linker)));
    linked.map_err(|error| Error::Host(format!("cannot set up the skill's imports: {error}")))?;

    // The second lock. What can still fail here is a baseline import with other functions or types than WASI's.
    let pre = linker.instantiate_pre(component).and_then(HandlerOnlyPre::new).map_err(|error| {
        // wasmtime names the import only in its message, which is searched for the wording of ours and for nothing else.
        let error = error.to_string();
        let import =
            manifest.imports.iter().map(|import| &import.name).find(|name| error.contains(&format!("`{name}`")));
        let message = format!("{} does not match the host's definition", import.map_or("its handler", String::as_str));
        let problem = Fault::ContractMismatch.problem(message, "rebuild it against wit/ and an unchanged WASI 0.2");
        Error::Refused(crate::artifact::Problem { import: import.cloned(), ..problem })
    })?;
    Ok(Prepared { pre, admitted: admitted.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::artifact::{BASELINE, Tool, examples};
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
            baseline::link(name, &mut linker).unwrap();
        }
    }
}
