//! What a model is offered of each tool.

use writ_skill::{Result, ToolError, Value, a2a_send, fs_read, fs_write, http, json, kv, llm, progress, serde_json};

pub struct Function {
    pub tool: &'static str,
    pub name: &'static str,
    pub description: &'static str,
    /// Each is a string or, with `[]` behind its name, a list of strings. One that ends in `?` may be left out.
    pub parameters: &'static [&'static str],
    pub run: fn(&Arguments) -> std::result::Result<String, ToolError>,
}

pub struct Arguments(Value);

const FUNCTIONS: &[Function] = &[
    Function {
        tool: "a2a-send",
        name: "a2a_peers",
        description: "Lists the agents that you may ask, with their skills.",
        parameters: &[],
        run: |_| {
            let describe = |peer: a2a_send::Peer| json!({ "peer": peer.name, "description": peer.description, "card_url": peer.card_url, "skills": peer.skills });
            Ok(Value::from_iter(a2a_send::peers().into_iter().map(describe)).to_string())
        },
    },
    Function {
        tool: "a2a-send",
        name: "a2a_send",
        description: "Sends a message to another agent, named by its name or its card's URL, and returns its answer. To go on with a \
                      conversation, give the context_id of an earlier answer; to answer a question, its task_id.",
        parameters: &["peer", "message", "skill?", "context_id?", "task_id?"],
        run: send,
    },
    Function {
        tool: "fs-read",
        name: "fs_list",
        description: "Lists a folder. A path is MOUNT/inner/path, and the empty path lists the mounts.",
        parameters: &["path?"],
        run: |given| {
            let line = |entry: fs_read::Entry| {
                if entry.is_folder {
                    format!("{}/\n", entry.name)
                } else {
                    format!("{} ({} bytes)\n", entry.name, entry.size)
                }
            };
            Ok(fs_read::entries(&given.text("path"))?.into_iter().map(line).collect())
        },
    },
    Function {
        tool: "fs-read",
        name: "fs_read",
        description: "Reads a text file, at MOUNT/inner/path, from a byte offset.",
        parameters: &["path", "offset?"],
        run: |given| {
            Ok(lossy(&fs_read::read(&given.text("path"), given.text("offset").parse().unwrap_or(0), 100_000)?))
        },
    },
    Function {
        tool: "fs-write",
        name: "fs_write",
        description: "Makes or replaces a file, at MOUNT/inner/path.",
        parameters: &["path", "text"],
        run: |given| fs_write::write(&given.text("path"), given.text("text").as_bytes()).map(done),
    },
    Function {
        tool: "fs-write",
        name: "fs_append",
        description: "Adds to the end of a file.",
        parameters: &["path", "text"],
        run: |given| fs_write::append(&given.text("path"), given.text("text").as_bytes()).map(done),
    },
    Function {
        tool: "fs-write",
        name: "fs_remove",
        description: "Removes a file.",
        parameters: &["path"],
        run: |given| fs_write::remove(&given.text("path")).map(done),
    },
    Function {
        tool: "http",
        name: "http_request",
        description: "Makes an HTTP request, by default a GET. Credentials are added for you.",
        parameters: &["url", "method?", "body?", "content_type?"],
        run: fetch,
    },
    Function {
        tool: "kv",
        name: "kv_get",
        description: "Recalls what was stored under a key.",
        parameters: &["key"],
        run: |given| {
            Ok(kv::get(&given.text("key"))?.map_or("nothing is stored there".to_owned(), |value| lossy(&value)))
        },
    },
    Function {
        tool: "kv",
        name: "kv_set",
        description: "Stores text under a key, for later calls.",
        parameters: &["key", "value"],
        run: |given| kv::set(&given.text("key"), given.text("value").as_bytes()).map(done),
    },
    Function {
        tool: "kv",
        name: "kv_delete",
        description: "Forgets a key.",
        parameters: &["key"],
        run: |given| kv::delete(&given.text("key")).map(done),
    },
    Function {
        tool: "kv",
        name: "kv_keys",
        description: "Lists the stored keys.",
        parameters: &["prefix?"],
        run: |given| Ok(kv::keys(&given.text("prefix"), None, 1_000)?.join("\n")),
    },
    Function {
        tool: "progress",
        name: "progress_status",
        description: "Tells the caller what you are doing, while it waits.",
        parameters: &["text"],
        run: |given| progress::status(&given.text("text")).map(done),
    },
];

pub fn of_tools(tools: &[String]) -> impl Iterator<Item = &'static Function> {
    FUNCTIONS.iter().filter(|function| tools.iter().any(|tool| tool == function.tool))
}

impl Function {
    /// `rules` are those that the skill declared for its tool.
    pub fn spec(&self, rules: Option<&Vec<String>>) -> llm::FunctionSpec {
        let properties = Value::from_iter(self.parameters.iter().map(|name| name.trim_end_matches('?')).map(|name| {
            match name.strip_suffix("[]") {
                Some(name) => (name, json!({ "type": "array", "items": { "type": "string" } })),
                None => (name, json!({ "type": "string" })),
            }
        }));
        let within =
            rules.filter(|rules| !rules.is_empty()).map(|rules| format!(" Known to be allowed: {}.", rules.join("; ")));
        llm::FunctionSpec {
            name: self.name.to_owned(),
            description: format!("{}{}", self.description, within.unwrap_or_default()),
            parameters:
                json!({ "type": "object", "properties": properties, "required": Vec::from_iter(self.required()) })
                    .to_string(),
        }
    }

    pub fn call(&self, arguments: &str) -> Result<String> {
        let mut given =
            Value::Object(serde_json::from_str(arguments).map_err(|_| "the arguments must be a JSON object")?);
        // Instructions that were written for Ethos call it this.
        if let Some(url) = given.get("peer_url").filter(|_| given.get("peer").is_none()) {
            given["peer"] = url.clone();
        }
        if let Some(name) = self.required().find(|name| given[name].is_null()) {
            return Err(format!("the argument {name} is missing").into());
        }
        (self.run)(&Arguments(given)).map_err(|error| error.text().into())
    }

    fn required(&self) -> impl Iterator<Item = &'static str> {
        self.parameters.iter().copied().filter(|name| !name.ends_with('?'))
    }
}

impl Arguments {
    /// Models give a number or an object where a string was asked for, and an empty string for nothing.
    fn optional(&self, name: &str) -> Option<String> {
        let value = Some(&self.0[name]).filter(|value| !value.is_null())?;
        Some(as_text(value)).filter(|text| !text.is_empty())
    }

    pub fn text(&self, name: &str) -> String {
        self.optional(name).unwrap_or_default()
    }

    pub fn list(&self, name: &str) -> std::result::Result<Vec<String>, ToolError> {
        match &self.0[name] {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => Ok(items.iter().map(as_text).collect()),
            _ => Err(ToolError::Invalid(format!("{name} must be a list of strings"))),
        }
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn send(given: &Arguments) -> std::result::Result<String, ToolError> {
    let (peer, optional) = (given.text("peer"), |name| given.optional(name));
    let call = a2a_send::Call {
        skill: optional("skill"),
        context_id: optional("context_id"),
        task_id: optional("task_id"),
        ..a2a_send::Call::text(&peer, given.text("message"))
    };
    let answer = a2a_send::send(&[call]).remove(0)?;
    let state = ["working", "input-required", "auth-required", "completed", "failed", "rejected", "canceled"]
        [answer.state as usize];
    Ok(json!({ "peer": peer, "state": state, "the_peer_said": answer.text(), "context_id": answer.context_id, "task_id": answer.task_id }).to_string())
}

fn fetch(given: &Arguments) -> std::result::Result<String, ToolError> {
    let mut request = http::Request::new(given.optional("method").unwrap_or("GET".to_owned()), given.text("url"));
    if let Some(body) = given.optional("body") {
        request
            .headers
            .push(("content-type".to_owned(), given.optional("content_type").unwrap_or("application/json".to_owned())));
        request.body = body.into();
    }
    let response = http::send(&request)?;
    let location = response.header("location").map(|url| format!(", see {url}")).unwrap_or_default();
    Ok(format!("HTTP {}{location}\n\n{}", response.status, lossy(&response.body)))
}

fn done((): ()) -> String {
    "done".to_owned()
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
