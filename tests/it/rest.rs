//! The HTTP+JSON binding.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn every_operation_has_its_route() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let rest = alice.below("/rest");
    let call = |method, path: &str| Response::of(rest.request(method, path)).body;
    let post = |path: &str, body: Value| rest.request("POST", path).json(&body);
    let send = |text| json!({ "message": message(text, Value::Null) });

    let streamed = Events::of(post("/message:stream", send("say hi"))).gists();
    assert_eq!(streamed, ["task SUBMITTED", "WORKING", "artifact hi", "COMPLETED"]);
    let task = Response::of(post("/message:send", send("ask x"))).body["task"].take();
    let path = format!("/tasks/{}", task["id"].as_str().unwrap());
    assert_eq!(call("GET", &path), task);
    assert_eq!(call("GET", &format!("{path}?historyLength=0")).get("history"), None);
    let listed = call("GET", "/tasks?status=TASK_STATE_COMPLETED&includeArtifacts=true&pageSize=5&pageToken=");
    assert_eq!(
        (&listed["totalSize"], &listed["tasks"][0]["artifacts"][0]["artifactId"]),
        (&json!(1), &json!("result"))
    );
    assert_eq!(call("GET", "/extendedAgentCard")["skills"][0]["id"], "probe");

    let configs = format!("{path}/pushNotificationConfigs");
    let config = Response::of(post(&configs, json!({ "id": "a/b:c", "url": "https://hook.invalid/" }))).body;
    assert_eq!(config, json!({ "taskId": task["id"], "id": "a/b:c", "url": "https://hook.invalid/" }));
    let one = format!("{configs}/a%2Fb:c");
    assert_eq!((call("GET", &one), call("GET", &configs)), (config.clone(), json!({ "configs": [config] })));
    assert_eq!([call("DELETE", &one), call("DELETE", &one)], [json!({}), json!({})]);
    assert_eq!(call("GET", &one)["error"]["code"], 404);

    let subscribers = ["GET", "POST"].map(|method| Events::of(rest.request(method, &format!("{path}:subscribe"))));
    let cancel = rest.request("POST", &format!("{path}:cancel")).header("content-type", "application/json");
    assert_eq!(Response::of(cancel).body["status"]["state"], "TASK_STATE_CANCELED");
    subscribers.into_iter().for_each(|events| assert_eq!(events.gists(), ["task INPUT_REQUIRED", "CANCELED"]));
}

#[test]
fn every_error_has_one_shape_and_the_media_type_is_the_requests() {
    let home = Home::with_echo();
    let (server, alice) = home.serve_alice();
    let (rest, id) = (alice.below("/rest"), alice.send("hi").id().to_owned());
    let post = |media_type: &str, body: &str| {
        rest.request("POST", "/message:send").header("content-type", media_type).body(body.to_owned())
    };
    for (request, status, reason) in [
        (rest.request("GET", "/tasks/none"), 404, "TASK_NOT_FOUND"),
        (rest.request("POST", &format!("/tasks/{id}:cancel")), 409, "TASK_NOT_CANCELABLE"),
        (rest.request("GET", &format!("/tasks/{id}:subscribe")), 400, "UNSUPPORTED_OPERATION"),
        (rest.request("GET", "/tasks?pageSize=many"), 400, "INVALID_PARAMS"),
        (rest.request("GET", "/tasks").header("a2a-version", "0.3"), 400, "VERSION_NOT_SUPPORTED"),
        (rest.request("PUT", "/tasks"), 404, "METHOD_NOT_FOUND"),
        (post("application/json", "{"), 400, "PARSE_ERROR"),
        (post("text/plain", "{}"), 415, "CONTENT_TYPE_NOT_SUPPORTED"),
        (server.client("main", "").request("GET", "/rest/tasks"), 401, "UNAUTHENTICATED"),
    ] {
        let response = Response::of(request);
        assert_eq!((response.refusal(), response.code()), ((status, reason), status.into()));
        assert!(response.body["error"]["status"].is_string() && response.header("content-type") == "application/json");
    }
    assert_eq!(Response::of(post("application/a2a+json", "{}")).header("content-type"), "application/a2a+json");
}

#[test]
fn a_query_with_the_key_that_the_json_library_reserves_is_answered_like_any_other() {
    let home = Home::with_echo();
    let (_server, alice) = home.serve_alice();
    alice.send("hi");
    let request = alice.below("/rest").request("GET", "/tasks?$serde_json::private::RawValue=1");
    assert_eq!(Response::of(request).body["totalSize"], 1);
}
