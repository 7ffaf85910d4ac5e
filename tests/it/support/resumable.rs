use super::{Home, Receiver};

const RESUMABLE: &[u8] = include_bytes!("../../fixtures/resumable.wasm");

impl Home {
    /// Exposes the durable skill `resumable`, which may use `out` and send anything to the receiver.
    pub fn add_resumable(&self) -> Receiver {
        let receiver = Receiver::new();
        self.write("out/.keep", "");
        self.ok(&format!("skill add {} --yes --expose", self.write("resumable.wasm", RESUMABLE)));
        for rule in ["fs-read out=out", "fs-write out=out"] {
            self.ok(&format!("grant resumable {rule}"));
        }
        for method in ["GET", "POST"] {
            self.ok(&format!("grant resumable http {method} {} --allow-private", receiver.url("/**")));
        }
        receiver
    }

    pub fn wait_for_suspended(&self, tasks: i64) {
        super::wait_until("tasks to be suspended", || self.count("tasks WHERE wake IS NOT NULL") == tasks);
    }
}
