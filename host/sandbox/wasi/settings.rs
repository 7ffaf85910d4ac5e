//! The operator's settings for a skill, as its environment variables and as `wasi:config`. Nothing of the host's is there.

use std::collections::BTreeMap;

use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Linker, Lower};

use crate::artifact::{Class, Manifest};
use crate::sandbox::call::Guest;

/// The interface's error, which is never given.
#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code)]
enum Error {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

/// Those that a C library can hold as variables.
pub(super) fn variables(settings: &BTreeMap<String, String>) -> Vec<(&String, &String)> {
    let fits =
        |(key, value): &(&String, &String)| !key.is_empty() && !key.contains(['=', '\0']) && !value.contains('\0');
    settings.iter().filter(fits).collect()
}

/// Drafts do not match across versions, so it is defined under each name by which the skill imports it.
pub(super) fn link(manifest: &Manifest, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    for import in manifest.imports.iter().filter(|import| import.class == Class::Baseline("wasi:config/store")) {
        let mut store = linker.instance(&import.name)?;
        store.func_wrap("get", |guest: StoreContextMut<Guest>, (key,): (String,)| {
            Ok((Ok::<_, Error>(guest.data().broker.permit.skill.settings.get(&key).cloned()),))
        })?;
        store.func_wrap("get-all", |guest: StoreContextMut<Guest>, (): ()| {
            Ok((Ok::<_, Error>(Vec::from_iter(guest.data().broker.permit.skill.settings.clone())),))
        })?;
    }
    Ok(())
}
