use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use super::{PATIENCE, wait_for};

/// An HTTP server on loopback that the test itself answers, one request at a time.
pub struct Receiver(TcpListener);

/// Dropping it unanswered breaks the connection.
pub struct Received {
    stream: TcpStream,
    /// Such as `POST /hook HTTP/1.1`.
    pub line: String,
    pub headers: HashMap<String, String>,
    pub text: String,
    pub body: Value,
}

impl Receiver {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.0.local_addr().unwrap())
    }

    pub fn has_had_no_more(&self) -> bool {
        self.0.accept().is_err()
    }

    pub fn take(&self) -> Received {
        Received::read(wait_for("a request", || self.0.accept().ok()).0)
    }

    /// Takes a request, and answers 200.
    pub fn accept(&self) -> Received {
        self.take().answer("200 OK", "")
    }
}

impl Received {
    pub fn read(stream: TcpStream) -> Self {
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut reader = BufReader::new(&stream);
        let mut lines = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let line = lines.next().unwrap();
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: HashMap<_, _> = lines.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).unwrap();
        while headers.contains_key("transfer-encoding") {
            let length = usize::from_str_radix(&reader.by_ref().lines().next().unwrap().unwrap(), 16).unwrap();
            let mut chunk = vec![0; length + 2];
            reader.read_exact(&mut chunk).unwrap();
            body.extend(&chunk[..length]);
            if length == 0 {
                break;
            }
        }
        Self {
            line,
            headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
            text: String::from_utf8(body).unwrap(),
            stream,
        }
    }

    /// With its query.
    pub fn path(&self) -> &str {
        self.line.split(' ').nth(1).unwrap()
    }

    pub fn json(self, body: Value) {
        self.answer("200 OK\r\nContent-Type: application/json", &body.to_string());
    }

    /// A JSON-RPC response to this request, with `key` as `result` or `error`.
    pub fn envelope(&self, key: &str, value: Value) -> Value {
        serde_json::json!({ "jsonrpc": "2.0", "id": self.body["id"], key: value })
    }

    pub fn result(self, result: Value) {
        let body = self.envelope("result", result);
        self.json(body);
    }

    /// A stream that ends when the connection does, written a byte at a time.
    pub fn trickle(mut self, events: &str) {
        self.stream.set_nodelay(true).unwrap();
        let _ = self.stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n");
        for byte in events.bytes() {
            let _ = self.stream.write_all(&[b'1', b'\r', b'\n', byte, b'\r', b'\n']);
        }
        let _ = self.stream.write_all(b"0\r\n\r\n");
    }

    /// Writes to the connection as it is.
    pub fn write(&mut self, text: &str) {
        self.stream.write_all(text.as_bytes()).unwrap();
    }

    /// False once the sender has hung up.
    pub fn try_write(&mut self, text: &str) -> bool {
        self.stream.write_all(text.as_bytes()).is_ok()
    }

    /// Returns once the sender has hung up.
    pub fn never_answer(mut self) {
        let _ = self.stream.read(&mut [0]);
    }

    /// Fails unless the sender hangs up.
    pub fn wait_for_hang_up(mut self) {
        assert_eq!(
            self.stream
                .read(&mut [0])
                .map_err(|error| error.kind())
                .or_else(|kind| (kind == std::io::ErrorKind::ConnectionReset).then_some(0).ok_or(kind)),
            Ok(0)
        );
    }

    /// `status` may go on with header lines.
    pub fn answer(mut self, status: &str, body: &(impl AsRef<[u8]> + ?Sized)) -> Self {
        let length = body.as_ref().len();
        let reply = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
        // The sender may have given up.
        let _ = self.stream.write_all(&[reply.as_bytes(), body.as_ref()].concat());
        self
    }
}
