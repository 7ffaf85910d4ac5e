//! Several servers on one PostgreSQL. They run with `tests/postgres`.

mod database;
mod failover;
mod faults;
mod resuming;
mod sharing;
mod trail;

use std::sync::Arc;

use crate::support::*;

struct Node {
    server: Server,
    home: Home,
    alice: Client,
}

/// With `probe`, and the peer `alice`.
struct Cluster {
    home: Home,
    postgres: Arc<Postgres>,
    token: String,
}

impl Cluster {
    fn new(limits: &str) -> Self {
        let postgres = Arc::new(Postgres::new());
        let home = Home::on(Some(postgres.clone()));
        home.ok("init");
        home.configure(&format!("[limits]\npush_backoff = '20ms'\n{limits}"));
        home.ok("agent enable");
        home.add_probe("probe", "");
        let token = home.token("alice --rate unlimited --allow-private --default-skill probe");
        Self { home, postgres, token }
    }

    fn node(&self) -> Node {
        let home = self.home.sibling();
        let server = home.serve();
        Node { alice: server.client("main", &self.token), server, home }
    }

    fn nodes<const N: usize>(&self) -> [Node; N] {
        std::array::from_fn(|_| self.node())
    }
}

fn keyed(client: &Client, key: &str, text: &str) -> Response {
    let params = serde_json::json!({ "message": message(text, serde_json::Value::Null) });
    Response::of(client.rpc_request("SendMessage", params).header("idempotency-key", key))
}
