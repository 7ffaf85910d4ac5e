//! Small hosts for tests, with given rules or seeded random ones, and the properties of `covers` and upgrades.

use rand::prelude::*;
use serde_json::json;

use super::capabilities::Capability;
use super::capabilities::fs_write::FsWrite;
use super::capabilities::http::{Http, Request};
use super::capabilities::mcp::{Mcp, McpCall};
use super::mcp_server::{Definition, Endpoint, McpServer, Transport};
use super::*;
use crate::artifact::{Declaration, Size, Tool};
use crate::trust::{MasterKey, PrivateKey};

/// One agent with one skill, which the operator calls.
pub struct Sample {
    pub policy: Policy,
    pub limits: Limits,
}

impl Sample {
    /// Each rule may have its flags.
    pub fn with_rules(tool: Tool, rules: &[impl AsRef<str>]) -> Self {
        Self::with_grant(grant(tool, rules))
    }

    pub fn with_grant(grant: Grant) -> Self {
        static AGENT: std::sync::LazyLock<(Agent, Vec<Secret>)> = std::sync::LazyLock::new(|| {
            let master = MasterKey::generate();
            (
                Agent::new("main", &PrivateKey::generate(), &master),
                ["s", "t"].map(|name| Secret::seal(name, "", &master)).into(),
            )
        });
        let (agent, secrets) = AGENT.clone();
        let declaration =
            Declaration { name: "skill".to_owned(), tools: grant.tools().collect(), ..Declaration::default() };
        let release = Release { imported: grant.tools().collect(), declaration, grant, ..Release::default() };
        let arguments = json!({ "properties": { "p": {}, "q": {} } }).as_object().unwrap().clone();
        let tool = Definition { description: String::new(), input_schema: arguments, hints: Default::default() };
        let url = "https://mcp.test".parse().unwrap();
        let server = McpServer {
            name: "server".to_owned(),
            transport: Transport::Http(Endpoint { url, secret: None, header: None, oauth: None, allow_private: false }),
            shared_session: false,
            tools: [("tool".to_owned(), tool)].into(),
        };
        let contents = Contents {
            mcp_servers: vec![server.into()],
            skills: vec![Skill::new(agent.id, release)],
            agents: vec![agent],
            secrets,
            ..Contents::default()
        };
        Self { policy: Policy::new(contents), limits: Limits::defaults(Size::mib(1024)) }
    }

    pub fn decide<C: Capability>(&self, action: &C::Action) -> Result<Allowed<C::Handle>, Denied> {
        let call = self.policy.would_run(None, self.policy.all_skills().next().unwrap()).unwrap();
        Decider { policy: &self.policy, limits: &self.limits, admin: None }.decide::<C>(&call, action)
    }
}

pub fn grant(tool: Tool, rules: &[impl AsRef<str>]) -> Grant {
    let mut grant = Grant::default();
    grant.add(tool, rules.iter().map(|rule| Rule::parse_with_flags(tool, rule.as_ref()).unwrap()));
    grant
}

fn pick(random: &mut StdRng, choices: &[&'static str]) -> &'static str {
    choices.choose(random).unwrap()
}

/// From few enough pieces that rules often overlap.
pub fn http_rule(random: &mut StdRng, with_terms: bool) -> String {
    let method = pick(random, &["GET", "GET", "*", "POST"]);
    let host = pick(random, &["a.test", "a.test", "a.test", "*.test", "10.0.0.1"]);
    let path = [
        pick(random, &["", "/a", "/%61", "/*", "/b"]),
        pick(random, &["", "", "/", "/a", "/*"]),
        pick(random, &["", "/**", "/**"]),
    ];
    let terms = match with_terms && host != "*.test" {
        true => {
            pick(random, &["", "", " --secret s", " --secret t", " --allow-private", " --secret s --allow-private"])
        }
        false => "",
    };
    let confirm = if with_terms { pick(random, &["", "", "", " --confirm"]) } else { "" };
    format!("{method} https://{host}{}{terms}{confirm}", path.concat())
}

/// Every kind of request that such rules can tell apart.
pub fn http_requests() -> Vec<Request> {
    let segments = ["", "/", "/a", "/b", "/other"];
    let paths = segments
        .iter()
        .flat_map(|a| segments.iter().flat_map(move |b| ["", "/", "/other"].map(|c| format!("{a}{b}{c}"))));
    let urls = Vec::from_iter(
        paths.flat_map(|path| ["a.test", "other.test", "10.0.0.1"].map(|host| format!("https://{host}{path}"))),
    );
    let urls = std::collections::BTreeSet::from_iter(urls);
    urls.iter()
        .flat_map(|url| ["GET", "POST", "PUT"].map(|method| Request::bare(method.to_owned(), url.clone())))
        .collect()
}

/// A request that `new` allows and `old` did not, or did on lesser terms.
fn gain(old: &Grant, new: &Grant, requests: &[Request]) -> Option<String> {
    let [old, new] = [old, new].map(|grant| Sample::with_grant(grant.clone()));
    requests.iter().find_map(|request| {
        let now = new.decide::<Http>(request).ok()?.handle().rule.clone();
        let was_allowed = old.decide::<Http>(request).is_ok_and(|before| {
            let before = &before.handle().rule;
            (now.terms.secret.is_none() || now.terms.secret == before.terms.secret)
                && (before.terms.allow_private || !now.terms.allow_private)
                && (now.terms.confirm || !before.terms.confirm)
        });
        (!was_allowed).then(|| format!("{} {}", request.method, request.url))
    })
}

#[test]
fn a_grant_that_is_covered_decides_no_request_on_wider_terms() {
    let mut random = StdRng::seed_from_u64(14);
    let requests = http_requests();
    let mut covered = 0;
    let mut widened_by_removal = 0;
    for _ in 0..300 {
        let old = Vec::from_iter((0..random.random_range(2..6)).map(|_| http_rule(&mut random, true)));
        let mut new = old.clone();
        new.remove(random.random_range(0..new.len()));
        let only_removes = random.random_bool(0.6);
        new.extend((!only_removes).then(|| http_rule(&mut random, true)));
        let [old, new] = [old, new].map(|rules| grant(Tool::Http, &rules));
        assert!(old.covers(&old), "{old}");
        match gain(&old, &new, &requests) {
            Some(request) => {
                assert!(!old.covers(&new), "{request} gains from [{old}] to [{new}]");
                widened_by_removal += usize::from(only_removes);
            }
            None => covered += usize::from(old.covers(&new)),
        }
    }
    assert!(
        covered > 100 && widened_by_removal > 5,
        "{covered} were covered, and {widened_by_removal} widened by a removal"
    );
}

#[test]
fn an_mcp_grant_that_is_covered_asks_wherever_the_old_one_did() {
    let mut random = StdRng::seed_from_u64(13);
    let rule = |random: &mut StdRng| {
        let p = pick(random, &["", "", " p=a", " p=a*", " p=*b", " p=ab", " p=*"]);
        format!("server/tool{p}{}{}", pick(random, &["", "", " q=a", " q=b"]), pick(random, &["", " --confirm"]))
    };
    let values = [json!("a"), json!("b"), json!("ab"), json!("aa"), json!("bb"), json!("c"), json!(["a"])];
    let calls = Vec::from_iter(values.iter().flat_map(|p| values.iter().map(move |q| json!({ "p": p, "q": q }))).map(
        |arguments| {
            let arguments = arguments.as_object().unwrap().clone().into();
            McpCall { server: "server".to_owned(), tool: "tool".to_owned(), arguments }
        },
    ));
    let mut covered = 0;
    let mut widened_by_removal = 0;
    for _ in 0..600 {
        let old = Vec::from_iter((0..random.random_range(2..5)).map(|_| rule(&mut random)));
        let mut new = old.clone();
        new.remove(random.random_range(0..new.len()));
        let only_removes = random.random_bool(0.5);
        new.extend((!only_removes).then(|| rule(&mut random)));
        let [old, new] = [old, new].map(|rules| grant(Tool::Mcp, &rules));
        let [before, now] = [&old, &new].map(|grant| Sample::with_grant(grant.clone()));
        let runs_unasked =
            |host: &Sample, call| host.decide::<Mcp>(call).is_ok_and(|it| !it.needs_confirmation("call"));
        assert!(old.covers(&old), "{old}");
        match calls.iter().find(|call| runs_unasked(&now, call) && !runs_unasked(&before, call)) {
            Some(call) => {
                assert!(!old.covers(&new), "{:?} gains from [{old}] to [{new}]", call.arguments);
                widened_by_removal += usize::from(only_removes);
            }
            None => covered += usize::from(old.covers(&new)),
        }
    }
    assert!(covered > 200 && widened_by_removal > 20, "{covered} were covered, and {widened_by_removal} widened");
}

#[test]
fn mounts_that_are_covered_ask_wherever_the_old_ones_did() {
    let mut random = StdRng::seed_from_u64(5);
    let rule = |random: &mut StdRng, name: &str| {
        let folder = pick(random, &["/d", "/d", "/d/a", "/d/a/a", "/d/b", "/d/{caller}", "/d/{caller}/a"]);
        format!("{name}={folder}{}", pick(random, &["", " --confirm"]))
    };
    let inner = ["f", "a/f", "a/a/f", "b/f", "operator/f", "operator/a/f"];
    let paths = Vec::from_iter(["x", "y", "z"].iter().flat_map(|name| inner.map(|inner| format!("{name}/{inner}"))));
    let mut covered = 0;
    let mut widened_by_removal = 0;
    for _ in 0..600 {
        let old = Vec::from_iter(["x", "y", "z"].map(|name| rule(&mut random, name)));
        let only_removes = random.random_bool(0.5);
        let new = Vec::from_iter(old[..2].iter().cloned().chain((!only_removes).then(|| rule(&mut random, "z"))));
        let [old, new] = [old, new].map(|rules| grant(Tool::FsWrite, &rules));
        let [before, now] = [&old, &new].map(|grant| Sample::with_grant(grant.clone()));
        let decided = |host: &Sample, path: &String| {
            host.decide::<FsWrite>(path).ok().map(|it| (it.handle().real_path(), it.needs_confirmation("write")))
        };
        let asked_before = Vec::from_iter(paths.iter().filter_map(|path| Some((&path[..1], decided(&before, path)?))));
        let no_longer_asks = |path: &&String| {
            decided(&now, path).is_some_and(|(real, asks)| !asks && asked_before.contains(&(&path[..1], (real, true))))
        };
        assert!(old.covers(&old), "{old}");
        match paths.iter().find(no_longer_asks) {
            Some(path) => {
                assert!(!old.covers(&new), "{path} gains from [{old}] to [{new}]");
                widened_by_removal += usize::from(only_removes);
            }
            None => covered += usize::from(old.covers(&new)),
        }
    }
    assert!(covered > 200 && widened_by_removal > 20, "{covered} were covered, and {widened_by_removal} widened");
}

#[test]
fn a_version_that_is_not_called_wider_gains_nothing_and_keeps_what_it_asks_for() {
    let mut random = StdRng::seed_from_u64(7);
    let requests = http_requests();
    let mut proved = 0;
    let limits = Limits::defaults(Size::mib(1024));
    let own = OperatorsOwn::default();
    let declaration = |random: &mut StdRng| {
        let rules = (0..random.random_range(1..4)).map(|_| http_rule(random, false)).collect();
        Declaration { tools: [Tool::Http].into(), rules: [(Tool::Http, rules)].into(), ..Declaration::default() }
    };
    while proved < 50 {
        let old = declaration(&mut random);
        let new = declaration(&mut random);
        if diff(Some((&old, None)), (&new, None), &limits).iter().any(|difference| difference.wider) {
            continue;
        }
        proved += 1;
        let mut had = Grant::default();
        had.follow(&Policy::default(), &old, &Declaration::default(), &own, true);
        let mut has = had.clone();
        has.follow(&Policy::default(), &new, &old, &own, false);
        let asked = grant(Tool::Http, &new.rules[&Tool::Http]);
        assert_eq!(
            (gain(&had, &asked, &requests), gain(&asked, &has, &requests)),
            (None, None),
            "[{had}] became [{has}]"
        );
        assert_eq!(gain(&has, &asked, &requests), None, "[{had}] became [{has}], and not [{asked}]");
    }
}

#[test]
fn an_older_version_never_gains_by_what_is_done_to_the_current_one() {
    let mut random = StdRng::seed_from_u64(3);
    let requests = http_requests();
    for _ in 0..80 {
        let pool = Vec::from_iter((0..5).map(|_| http_rule(&mut random, true)));
        let [retired, old, new] = [(); 3].map(|()| grant(Tool::Http, &Vec::from_iter(pool.sample(&mut random, 3))));
        let mut narrowed = retired.clone();
        narrowed.narrow_like(&old, &new);
        let mut regained = narrowed.clone();
        regained.regain_like(&new, &old, &retired);
        for changed in [narrowed, regained] {
            if changed.rules(Tool::Http).is_some_and(|rules| !rules.is_empty()) {
                assert_eq!(gain(&retired, &changed, &requests), None, "[{retired}] became [{changed}]");
            }
        }
    }
}
