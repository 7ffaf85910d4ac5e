//! The rules of `fs-read` and `fs-write`: `NAME=/folder`, where one part of the folder may be `{caller}`.

use std::path::{Component, Path, PathBuf};

use super::{Denied, KvSpace, is_name};
use crate::policy::{OPERATOR, Policy, Rule};
use crate::trust::Digest;

pub const CALLER: &str = "{caller}";
const MAX_PATH_BYTES: usize = 1_024;
const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 32;

pub struct Mount<'a> {
    pub name: &'a str,
    /// The operator's folder, up to `{caller}`.
    pub base: &'a Path,
    /// What comes behind `{caller}`, if the rule has that.
    pub below_caller: Option<&'a str>,
}

/// Where a skill's path leads: from `base`, through plain names alone.
#[derive(Clone, Debug)]
pub struct Place {
    pub mount: String,
    pub base: PathBuf,
    /// From `base` to the folder that the caller sees as the mount.
    pub own: Vec<String>,
    /// From there on.
    pub inner: Vec<String>,
}

impl<'a> Mount<'a> {
    pub fn parse(text: &'a str) -> Result<Self, &'static str> {
        let (name, folder) = text
            .split_once('=')
            .filter(|(name, _)| is_name(name))
            .ok_or("expected NAME=FOLDER, such as docs=/srv/docs")?;
        let (base, below) = folder.split_once(CALLER).map_or((folder, None), |(base, below)| (base, Some(below)));
        let is_whole = |below: &str| {
            base.ends_with('/')
                && (below.is_empty() || below.strip_prefix('/').is_some_and(|path| names(path).is_some()))
        };
        if base.is_empty()
            || base.contains(['{', '}'])
            || below.is_some_and(|below| below.contains(['{', '}']) || !is_whole(below))
        {
            return Err("the folder may have `{caller}` once, as a whole part of its path, with no `..` behind it");
        }
        Ok(Self { name, base: Path::new(base), below_caller: below })
    }

    /// A folder that all callers share covers those inside it. One for each caller covers only itself.
    pub(super) fn covers(&self, inner: &Self) -> bool {
        let is_plain = inner.base.components().all(|part| part != Component::ParentDir);
        self.name == inner.name
            && match self.below_caller {
                None => is_plain && inner.base.starts_with(self.base),
                Some(_) => (self.base, self.below_caller) == (inner.base, inner.below_caller),
            }
    }

    /// The folder that the caller with this `{caller}` sees.
    pub fn folder(&self, caller: &str) -> PathBuf {
        self.below_caller.map_or(self.base.to_owned(), |below| self.base.join(format!("{caller}{below}")))
    }

    pub fn of(rule: &'a Rule) -> Option<Self> {
        Self::parse(&rule.text).ok()
    }
}

/// `folder` and the `protected` paths are canonical. The kernel's own trees show a process's memory and variables.
pub fn check_folder(folder: &Path, protected: &[PathBuf]) -> Result<(), String> {
    let kernel = ["/proc", "/sys", "/dev"].map(Path::new).into_iter().filter(|_| !folder.starts_with("/dev/shm"));
    let clash = protected
        .iter()
        .map(PathBuf::as_path)
        .chain(kernel)
        .find(|path| path.starts_with(folder) || folder.starts_with(path));
    clash.map_or(Ok(()), |path| Err(format!("it holds, or lies in, {}, which no skill may reach", path.display())))
}

/// The rule that covers a skill's `path`, and where that leads for the owner of `space`.
pub fn locate<'a>(
    policy: &Policy,
    rules: &'a [Rule],
    space: &KvSpace,
    path: &str,
) -> Result<(&'a Rule, Place), Denied> {
    let malformed = || {
        let message = format!(
            "a path is MOUNT/inner/path, with no `..`, `.` or `\\`, of {MAX_PATH_BYTES} bytes and {MAX_DEPTH} parts at most"
        );
        Denied::new("PATH_NOT_ALLOWED", message)
    };
    let name = path.split('/').next().filter(|name| is_name(name)).ok_or_else(malformed)?;
    let found = rules.iter().filter_map(|rule| Some((rule, Mount::of(rule)?))).find(|(_, mount)| mount.name == name);
    let (rule, mount) = found.ok_or_else(|| {
        Denied::new("NO_RULE", format!("there is no mount {name}")).at(name).mended_by(format!("{name}=FOLDER"))
    })?;
    let inner = names(path).ok_or_else(|| malformed().at(name))?.split_off(1);

    let mut own = Vec::new();
    if let Some(below) = mount.below_caller {
        let is_operators = policy.agent(crate::policy::AgentId(space.owner.0)).is_some();
        let folder =
            policy.owning_peer(space.owner).map(|peer| peer.folder.as_str()).or(is_operators.then_some(OPERATOR));
        own.push(folder.ok_or_else(|| Denied::new("NO_RULE", "the caller was removed").at(name))?.to_owned());
        // Anonymous visitors are one peer. A context's id is their secret, so the folder does not show it.
        own.extend((!space.context.is_empty()).then(|| Digest::of(space.context.as_bytes()).to_string()));
        own.extend(below.split('/').filter(|name| !name.is_empty()).map(str::to_owned));
    }
    Ok((rule, Place { mount: name.to_owned(), base: mount.base.components().collect(), own, inner }))
}

/// The parts of a relative path, if each is a plain name. One slash may end it.
fn names(path: &str) -> Option<Vec<String>> {
    let is_plain = |name: &str| {
        !matches!(name, "" | "." | "..")
            && name.len() <= MAX_NAME_BYTES
            && !name.contains(|c: char| c == '\\' || c.is_control())
    };
    let names = (path.len() <= MAX_PATH_BYTES).then(|| path.strip_suffix('/').unwrap_or(path).split('/'))?;
    names
        .map(|name| is_plain(name).then(|| name.to_owned()))
        .collect::<Option<Vec<_>>>()
        .filter(|names| names.len() <= MAX_DEPTH)
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::artifact::Tool;
    use crate::policy::rules::parse;
    use crate::policy::{Owner, SkillId};

    #[test]
    fn caller_must_be_one_whole_part_of_the_folder() {
        for folder in ["/a/{caller}", "/a/{caller}/b", "/a"] {
            assert!(Mount::parse(&format!("m={folder}")).is_ok(), "{folder}");
        }
        for folder in
            ["", "{caller}", "/a{caller}", "/a/{caller}b", "/a/{caller}/..", "/a/{caller}/{caller}", "/a/{peer}"]
        {
            assert!(Mount::parse(&format!("m={folder}")).is_err(), "{folder}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7420), failure_persistence: None, ..ProptestConfig::with_cases(5_000) })]

        #[test]
        fn a_path_that_is_allowed_is_plain_names_below_its_own_mount(
            start in select(&["docs/", "docs/", "docs", "/", "doc", ""][..]),
            pieces in prop::collection::vec(select(&["/", "/", "a", "docs", ".", "..", "\\", "\0", "%2e", " ", "é", "{caller}"][..]), 0..8),
        ) {
            let (path, rules) = (start.to_owned() + &pieces.concat(), ["docs=/srv/docs", "other=/srv/other"].map(|text| parse(Tool::FsRead, text).unwrap()));
            let space = KvSpace { skill: SkillId(1), owner: Owner(1), context: String::new() };
            if let Ok((_, place)) = locate(&Policy::default(), &rules, &space, &path) {
                let parts: Vec<_> = place.inner.iter().flat_map(|name| Path::new(name).components()).collect();
                prop_assert!(parts.len() == place.inner.len() && parts.iter().all(|part| matches!(part, Component::Normal(_))));
                prop_assert!(!path.contains(['\0', '\\']));
                prop_assert_eq!(place.base.join(place.inner.join("/")), Path::new("/srv").join(&path));
            }
        }
    }
}
