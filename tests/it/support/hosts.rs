use std::io::Write;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use super::{Home, Mock, Ran, Response, Seen, Server};

/// What stands between two hosts. It is given each request, and the server that it was meant for.
type Meddler = Arc<dyn Fn(Seen, &str) -> Option<Response> + Send + Sync>;

/// The host `a`, which has no server, and the host `b`, which serves `probe` behind a relay under the path `/prefix`.
pub struct Hosts {
    pub a: Home,
    pub b: Home,
    pub server: Server,
    pub relay: Mock,
    route: Arc<Mutex<(String, Meddler)>>,
}

impl Hosts {
    pub fn unpeered() -> Self {
        let route =
            Arc::new(Mutex::new((String::new(), Arc::new(|seen: Seen, to: &str| Some(seen.send_to(to))) as Meddler)));
        let shared = route.clone();
        let relay = Mock::start(move |request, _| {
            let (to, meddler) = shared.lock().unwrap().clone();
            let seen = Seen { path: request.path().strip_prefix("/prefix").unwrap().to_owned(), ..Seen::of(&request) };
            if let Some(reply) = meddler(seen, &to) {
                request.answer(
                    &format!("{} OK\r\nContent-Type: {}", reply.status, reply.header("content-type")),
                    &reply.text,
                );
            }
        });
        let b = Home::with_probe();
        b.configure(&format!("public_url = \"{}/prefix\"\ntrusted_proxies = [\"127.0.0.1\"]", relay.url));
        let server = b.serve();
        route.lock().unwrap().0 = server.url("");
        Self { a: Home::new(), b, server, relay, route }
    }

    /// `a` may call `b`, which knows it by its public key alone.
    pub fn peered() -> Self {
        let hosts = Self::unpeered();
        hosts.a.add_peer("b", &hosts.b);
        hosts.b.ok(&format!("peer add a --public-key {}", hosts.a.identity("public_key")));
        hosts.b.ok("peer enable a");
        hosts
    }

    /// With `None`, the connection is broken.
    pub fn meddle(&self, meddler: impl Fn(Seen, &str) -> Option<Response> + Send + Sync + 'static) {
        self.route.lock().unwrap().1 = Arc::new(meddler);
    }

    pub fn restart_b(&mut self) {
        self.server.stop();
        self.server = self.b.serve();
        self.route.lock().unwrap().0 = self.server.url("");
    }
}

impl Home {
    pub fn identity(&self, key: &str) -> String {
        self.json("identity")[key].as_str().unwrap().to_owned()
    }

    /// Pins and enables the default agent of a running host.
    pub fn add_peer(&self, name: &str, other: &Self) {
        let (url, fingerprint) = (other.identity("card_url"), other.identity("fingerprint"));
        self.ok(&format!("peer add {name} --url {url} --fingerprint {fingerprint} --allow-private"));
        self.ok(&format!("peer enable {name}"));
    }

    pub fn add_open_peer(&self, name: &str, url: &str) {
        self.ok(&format!("peer add {name} --url {url} --no-credential --allow-private"));
        self.ok(&format!("peer enable {name}"));
    }

    /// `text` is one more argument, which may hold spaces.
    pub fn run_with(&self, line: &str, text: &str) -> Ran {
        Ran::of(self.command(line).arg(text))
    }

    /// Runs a line that a command suggested, as if it were pasted.
    #[track_caller]
    pub fn shell(&self, line: &str) -> Ran {
        Ran::of(self.command_of("bash", "-c").arg(format!("writ() {{ {} \"$@\"; }}; {line}", *super::WRIT))).expect(0)
    }

    pub fn text(&self, file: &str) -> String {
        String::from_utf8(self.read(file)).unwrap()
    }

    pub fn spawn_with(&self, line: &str, text: &str) -> Child {
        self.command(line).arg(text).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn run_fed(&self, line: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut child =
            self.command(line).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // It may have refused before it read.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        Ran::wait(child)
    }

    /// The reason of every refusal in the audit trail.
    pub fn denials(&self) -> Vec<String> {
        self.audit("--denied").iter().map(|record| record["reason"].as_str().unwrap().to_owned()).collect()
    }
}
