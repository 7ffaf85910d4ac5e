use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Client, PATIENCE, wait_for};

/// Killed when dropped.
pub struct Server {
    child: Child,
    log: NamedTempFile,
    /// What `serve --json` printed.
    pub started: Value,
}

impl Server {
    /// Returns once it is taking calls.
    pub fn start(command: &mut Command) -> Self {
        let mut server = Self::spawn(command);
        let line = server.read_until(|_| true);
        server.started = serde_json::from_str(&line).unwrap();
        server
    }

    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        Self { child, log, started: Value::Null }
    }

    /// Its output, up to and including the first line that is `last`.
    pub fn read_until(&mut self, last: impl Fn(&str) -> bool) -> String {
        let mut text = String::new();
        for line in BufReader::new(self.child.stdout.as_mut().unwrap()).lines() {
            let line = line.unwrap();
            text += &format!("{line}\n");
            if last(&line) {
                return text;
            }
        }
        panic!("it ended early: {text}{}", self.log());
    }

    pub fn address(&self) -> &str {
        self.started["listen"].as_str().unwrap()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    pub fn admin_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.started["admin_listen"].as_str().unwrap())
    }

    pub fn client(&self, agent: &str, token: &str) -> Client {
        Client::new(self.url(&format!("/a2a/{agent}")), token)
    }

    /// A client of the admin API.
    pub fn admin(&self, key: &str) -> Client {
        Client::new(self.admin_url("/api/v1"), key)
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn wait_for_log(&self, wanted: &str) -> String {
        wait_for(wanted, || Some(self.log()).filter(|log| log.contains(wanted)))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// A line of its status in /proc, such as `VmRSS`.
    pub fn mebibytes(&self, key: &str) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once(&format!("{key}:")).unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap()
            >> 10
    }

    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count()
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Its exit code.
    pub fn wait(&mut self) -> Option<i32> {
        wait_for("the server to end", || self.child.try_wait().unwrap()).code()
    }

    pub fn stop(&mut self) {
        self.terminate();
        assert_eq!(self.wait(), Some(0), "{}", self.log());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
