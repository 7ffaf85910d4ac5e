//! How two versions of a skill differ in what they ask for. What cannot be proved narrower counts as wider.

use serde::Serialize;

use super::{Limits, rules};
use crate::artifact::Declaration;
use crate::trust::Fingerprint;

#[derive(Debug, Serialize)]
pub struct Difference {
    /// `tool`, `rule`, `limit`, `exposure` or `signer`.
    pub kind: &'static str,
    pub wider: bool,
    pub text: String,
}

/// A file's declaration, and who signed it.
pub type Request<'a> = (&'a Declaration, Option<Fingerprint>);

/// With no `old`, all that `new` needs a yes for is among the wider ones.
pub fn diff(old: Option<Request>, (new, signer): Request, limits: &Limits) -> Vec<Difference> {
    let (nothing, mut found) = (Declaration::default(), Vec::new());
    let (old, old_signer) = old.unwrap_or((&nothing, signer));
    let mut note = |kind, wider, text: String| found.push(Difference { kind, wider, text });
    new.tools.difference(&old.tools).for_each(|tool| note("tool", true, format!("the tool {tool}")));
    old.tools.difference(&new.tools).for_each(|tool| note("tool", false, format!("no longer the tool {tool}")));
    for &tool in &new.tools {
        let [had, wants] = [old, new].map(|declaration| declaration.rules.get(&tool).map_or(&[][..], Vec::as_slice));
        for text in wants.iter().filter(|text| !had.iter().any(|old| rules::is_same(tool, old, text))) {
            match had.iter().find(|old| rules::covers(tool, old, text)) {
                Some(old) => note("rule", false, format!("the {tool} rule `{text}`, within `{old}`")),
                None => note("rule", true, format!("the {tool} rule `{text}`")),
            }
        }
        for text in had.iter().filter(|old| !wants.iter().any(|text| rules::is_same(tool, old, text))) {
            let is_default = wants.is_empty() && tool == crate::artifact::Tool::Llm;
            let instead = if is_default { ", but the default model" } else { "" };
            note("rule", is_default, format!("no longer the {tool} rule `{text}`{instead}"));
        }
    }
    let (wanted, had) = (limits.with(new.limits, new), limits.with(old.limits, old));
    let way = |is_up: bool| if is_up { "up" } else { "down" };
    if wanted.memory != had.memory {
        let is_up = wanted.memory > had.memory;
        note("limit", is_up, format!("{} of memory, {} from {}", wanted.memory, way(is_up), had.memory));
    }
    if wanted.timeout != had.timeout {
        let is_up = wanted.timeout > had.timeout;
        note("limit", is_up, format!("{} a call, {} from {}", wanted.timeout, way(is_up), had.timeout));
    }
    if new.expose != old.expose {
        note("exposure", new.expose, format!("{}to be exposed to peers", if new.expose { "" } else { "no longer " }));
    }
    if signer != old_signer {
        let name = |signer: Option<Fingerprint>| signer.map_or("nobody".to_owned(), String::from);
        note("signer", true, format!("another signer: {}, in place of {}", name(signer), name(old_signer)));
    }
    found
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::artifact::{Size, Tool};
    use crate::policy::Grant;
    use crate::policy::rules::url::Target;

    fn request(random: &mut StdRng, wild: bool) -> (&'static str, String) {
        let mut pick = |plain: &[&'static str], wildcards: &[&'static str]| {
            *[plain, if wild { wildcards } else { &[] }].concat().choose(random).unwrap()
        };
        let path = [
            pick(&["/a", "/b", "/%2A"], &["/*"]),
            pick(&["", "/", "/a"], &["/*"]),
            pick(&["", "", "/a"], &["/**", "/**"]),
        ]
        .concat();
        (pick(&["GET", "POST"], &["*"]), format!("https://{}.test{path}", pick(&["a", "b"], &["*"])))
    }

    fn declaration(random: &mut StdRng) -> Declaration {
        let rules = (0..random.random_range(1..4))
            .map(|_| request(random, true))
            .map(|(method, url)| format!("{method} {url}"));
        let mut declaration = Declaration {
            tools: [Tool::Http].into(),
            rules: [(Tool::Http, rules.collect())].into(),
            ..Declaration::default()
        };
        declaration.tools.extend(random.random_bool(0.1).then_some(Tool::Kv));
        declaration.limits.memory = random.random_bool(0.1).then_some(Size::mib(256));
        declaration.expose = random.random_bool(0.1);
        declaration
    }

    #[test]
    fn what_is_not_called_wider_allows_nothing_new() {
        let (mut random, limits, mut proved) = (StdRng::seed_from_u64(7), Limits::defaults(Size::mib(1024)), 0);
        let requests = Vec::from_iter(
            (0..200).map(|_| request(&mut random, false)).map(|(method, url)| Target::parse(method, &url).unwrap()),
        );
        for _ in 0..10_000 {
            let (old, new) = (declaration(&mut random), declaration(&mut random));
            let [had, has] = [&old, &new].map(|declaration| {
                let mut grant = Grant::default();
                grant.accept(declaration, &Declaration::default());
                grant
            });
            let is_safe = diff(Some((&old, None)), (&new, None), &limits).iter().all(|difference| !difference.wider);
            assert!(
                !is_safe
                    || new.tools.is_subset(&old.tools)
                        && new.limits.memory <= old.limits.memory
                        && new.expose <= old.expose
            );
            if is_safe || had.covers(&has) {
                proved += 1;
                let allows = |grant: &Grant, request: &Target| request.rule(grant.rules(Tool::Http).unwrap()).is_ok();
                assert!(
                    requests.iter().all(|request| allows(&had, request) || !allows(&has, request)),
                    "{had} against {has}"
                );
            }
        }
        assert!(proved > 50, "only {proved} pairs were called safe");
    }
}
