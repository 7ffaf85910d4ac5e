use std::io::{BufRead, BufReader, Lines};

use reqwest::blocking::{RequestBuilder, Response};
use serde_json::Value;

/// The events of a stream, without their JSON-RPC envelope unless they are errors.
pub struct Events(Lines<BufReader<Response>>);

impl Events {
    #[track_caller]
    pub fn of(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        if response.headers()["content-type"] != "text/event-stream" {
            panic!("not a stream: {}", response.text().unwrap());
        }
        Self(BufReader::new(response).lines())
    }

    /// The id of the task that it opens with.
    #[track_caller]
    pub fn opening(&mut self) -> String {
        self.next().unwrap()["task"]["id"].as_str().unwrap().to_owned()
    }

    /// The [`gist`] of each event up to the end.
    pub fn gists(self) -> Vec<String> {
        self.map(|event| gist(&event)).collect()
    }
}

impl Iterator for Events {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let data = self.0.find_map(|line| line.unwrap().strip_prefix("data: ").map(str::to_owned))?;
        let mut event: Value = serde_json::from_str(&data).unwrap();
        Some(event.get_mut("result").filter(|result| result.is_object()).map(Value::take).unwrap_or(event))
    }
}

/// An event of A2A 1.0 in a few words, such as `task SUBMITTED`, `WORKING hello` or `artifact+ more`.
pub fn gist(event: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().trim_start_matches("TASK_STATE_").to_owned();
    let said = |holder: &Value| text(&holder["parts"][0]["text"]);
    let (status, artifact) = (&event["statusUpdate"]["status"], &event["artifactUpdate"]);
    let gist = match event.as_object().unwrap().keys().next().unwrap().as_str() {
        "task" => format!("task {}", text(&event["task"]["status"]["state"])),
        "message" => format!("message {}", said(&event["message"])),
        "statusUpdate" => format!("{} {}", text(&status["state"]), said(&status["message"])),
        "artifactUpdate" => {
            format!("artifact{} {}", if artifact["append"] == true { "+" } else { "" }, said(&artifact["artifact"]))
        }
        _ => format!("error {}", text(&event["error"]["data"][0]["reason"])),
    };
    gist.trim_end().to_owned()
}
