//! What real providers send and refuse. Each input is reduced from a provider's documents or a public bug report.

use std::sync::atomic::{AtomicU32, Ordering};

use base64::Engine;
use serde_json::{Value, json};

use crate::support::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\nand so on";
const GET: &str = r#"{"key":"a"}"#;

fn is_first_step(request: &Received) -> bool {
    request.body["messages"].as_array().unwrap().iter().all(|message| message["role"] != "tool")
}

fn base64(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

#[test]
fn what_a_provider_attached_to_a_call_goes_back_with_it() {
    let signature = json!({ "google": { "thought_signature": "c2lnbmVk" } });
    let call = |more: Value| {
        let mut call = json!({ "id": "one", "type": "function", "function": { "name": "kv_get", "arguments": GET } });
        call.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
        call
    };
    let reasoning = |text: &str, signature: Value| json!([{ "type": "reasoning.text", "text": text, "signature": signature, "index": 0 }]);
    let thinking = |text: &str| json!([{ "type": "thinking", "thinking": [{ "type": "text", "text": text }] }]);
    for (provider, deltas, pointer, expected) in [
        (
            "Gemini",
            vec![json!({ "tool_calls": [call(json!({ "extra_content": signature }))] })],
            "/tool_calls/0/extra_content",
            signature.clone(),
        ),
        (
            "DeepSeek",
            vec![json!({ "reasoning_content": "I " }), json!({ "reasoning_content": "think" })],
            "/reasoning_content",
            json!("I think"),
        ),
        (
            "OpenRouter",
            vec![
                json!({ "reasoning_details": reasoning("I ", Value::Null) }),
                json!({ "reasoning_details": reasoning("think", json!("c2ln")) }),
            ],
            "/reasoning_details",
            reasoning("I think", json!("c2ln")),
        ),
        (
            "Mistral",
            vec![json!({ "content": thinking("I ") }), json!({ "content": thinking("think") })],
            "/content",
            thinking("I think"),
        ),
    ] {
        let last = (provider != "Gemini").then(|| json!({ "tool_calls": [call(json!({ "index": 0 }))] }));
        let first_step = String::from_iter(deltas.into_iter().chain(last).map(delta)) + &finish("stop");
        let it = Prompted::new(move |request| match is_first_step(&request) {
            true => request.trickle(&first_step),
            false => request.trickle(&(piece("done") + &finish("stop"))),
        });
        assert_eq!(it.alice.send("hi").answer(), "done", "{provider}");
        assert_eq!(it.last_request()["messages"][2].pointer(pointer), Some(&expected), "{provider}");
    }
}

#[test]
fn a_skill_that_knows_only_chat_gains_that_too_also_across_a_pause() {
    let reach = Reach::new(|request| {
        let call = json!({ "id": "c1", "function": { "name": "look", "arguments": "{}" }, "extra_content": "signed" });
        request.json(json!({ "choices": [{ "message": { "tool_calls": [call] } }] }))
    });
    let (_server, alice) = reach.home.serve_alice();
    let again = json!([["chat", [["untrusted", "hi"], ["calls", "look"], ["returned", "found"]]]]).to_string();
    let paused = alice.send_to("reach", &json!([["chat", [["untrusted", "hi"]]], ["ask"]]).to_string());
    assert_lacks(paused.status_text(), "signed");
    let answer = alice.resume(paused.id(), &again).answer_json();
    let attached = || reach.requests().pop().unwrap().body["messages"][2]["tool_calls"][0]["extra_content"].take();
    assert_eq!(attached(), "signed");
    // The provider has used that id before.
    let id = answer[0]["ok"]["calls"][0][0].as_str().unwrap();
    assert!(id.len() == 9 && id.bytes().all(|c| c.is_ascii_alphanumeric()), "{id}");

    alice.send_to("reach", &again).answer();
    assert_eq!(attached(), Value::Null, "another task's");
}

#[test]
fn calls_are_put_together_however_a_stream_numbers_them() {
    let call = |index: Value, id: Value, name: Value, arguments: &str| {
        delta(
            json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] }),
        )
    };
    let (null, name) = (|| Value::Null, || json!("kv_get"));
    let other = r#"{"key":"b"}"#;
    for stream in [
        [
            call(json!(0), json!("x"), name(), "{\"key\":"),
            call(json!(1), json!("y"), name(), other),
            call(json!(0), null(), null(), "\"a\"}"),
        ]
        .concat(),
        [call(json!(0), json!("x"), name(), GET), call(json!(0), json!("y"), name(), other)].concat(),
        [call(null(), json!(""), name(), GET), call(null(), json!(""), name(), other)].concat(),
        [
            call(json!(0), json!("x"), name(), "{\"key\":"),
            call(json!(0), json!("x"), name(), "\"a\"}"),
            call(json!(1), json!("x"), name(), other),
        ]
        .concat(),
    ] {
        let events = stream.clone() + &finish("tool_calls");
        let it = Prompted::new(move |request| match is_first_step(&request) {
            true => request.trickle(&events),
            false => request.json(completion("done", 1)),
        });
        it.alice.send("hi").answer();
        let calls = it.last_request()["messages"][2]["tool_calls"].take();
        assert_eq!(
            [&calls[0]["function"]["arguments"], &calls[1]["function"]["arguments"], &calls[2]],
            [&json!(GET), &json!(other), &null()],
            "{stream}"
        );
        assert_ne!(calls[0]["id"], calls[1]["id"]);
    }
}

#[test]
fn a_filtered_answer_an_error_inside_a_200_and_a_stream_that_just_ends_are_failures() {
    let it = Prompted::new(|request| {
        let cut = json!({ "content": "The first half" });
        match request.body["messages"][1]["content"].as_str().unwrap().lines().nth(1).unwrap() {
            "azure" => request.json(json!({ "choices": [{ "message": cut, "finish_reason": "content_filter" }] })),
            "gemini" => request.json(json!({ "choices": [{ "finish_reason": "content_filter: RECITATION" }] })),
            "late" => request.trickle(
                &(delta(cut)
                    + &finish("stop").replace("[DONE]", r#"{"choices":[{"finish_reason":"content_filter"}]}"#)),
            ),
            "body" => request.json(json!({ "error": { "message": "no such deployment" } })),
            "choice" => request.json(
                json!({ "choices": [{ "message": cut, "error": { "code": 400, "message": "upstream broke" } }] }),
            ),
            "event" => request.trickle(
                &(delta(cut) + "data: {\"error\":{\"code\":502,\"message\":\"upstream left\"}}\n\ndata: [DONE]\n\n"),
            ),
            "bare" => {
                request.trickle(&(delta(cut) + "event: error\ndata: {\"message\":\"overloaded\"}\n\ndata: [DONE]\n\n"))
            }
            "llama" => {
                let first = json!({ "choices": [{ "delta": cut, "finish_reason": null }] });
                request.trickle(&format!("data: {first}\n\nerror: {{}}\n\ndata: [DONE]\n\n"))
            }
            "thinker" => request.trickle(&(delta(json!({ "reasoning_content": "Hm" })) + &finish("length"))),
            "deepseek" => request.trickle(&(delta(cut) + &finish("insufficient_system_resource"))),
            _ => request.trickle(&delta(cut)),
        }
    });
    for (case, told, logged) in [
        ("azure", "CONTENT_FILTERED", "content_filter"),
        ("gemini", "CONTENT_FILTERED", "recitation"),
        ("late", "CONTENT_FILTERED", "content_filter"),
        ("body", "MODEL_FAILED", "no such deployment"),
        ("choice", "MODEL_FAILED", "upstream broke"),
        ("event", "MODEL_FAILED", "upstream left"),
        ("deepseek", "MODEL_FAILED", "insufficient_system_resource"),
        ("bare", "MODEL_FAILED", "overloaded"),
        ("llama", "CONNECTION_BROKEN", "ended before the answer did"),
        ("thinker", "SKILL_FAILED", "a higher `max_tokens`"),
        ("ollama", "CONNECTION_BROKEN", "ended before the answer did"),
    ] {
        let reply = it.alice.send(case);
        assert_eq!((reply.state(), &reply.task()["artifacts"][0]), ("FAILED", &Value::Null), "{case}");
        assert_has(reply.status_text(), told);
        assert_has(&(it.logs(reply.id()) + reply.status_text()), logged);
    }
}

#[test]
fn roles_alternate_whatever_the_history_and_arguments_go_back_as_an_object() {
    let it = Prompted::new(|request| {
        match request.text.contains("broken") && is_first_step(&request) {
        true => request.json(json!({ "choices": [{ "message": { "tool_calls": [{ "function": { "name": "kv_get", "arguments": "{key" } }] } }] })),
        false => request.json(completion("fine", 1)),
    }
    });
    let chat = Client::new(it.server.url("/v1"), &it.alice.token);
    for roles in [
        "system user",
        "user user",
        "assistant user",
        "user assistant assistant user",
        "user empty user",
        "user tool user",
    ] {
        let message = |role| {
            if role == "empty" {
                json!({ "role": "assistant", "content": "" })
            } else {
                json!({ "role": role, "content": "words" })
            }
        };
        let body = json!({ "model": "main/prose", "messages": Vec::from_iter(roles.split(' ').map(message)) });
        assert_eq!(Response::of(chat.request("POST", "/chat/completions").json(&body)).status, 200);
        let messages = it.last_request()["messages"].take();
        let sent = column(&messages, "role");
        assert_eq!(
            sent[1..],
            Vec::from_iter(["user", "assistant"].into_iter().cycle().take(sent.len() - 1)),
            "{roles}"
        );
        assert_eq!(
            messages.to_string().matches("words").count(),
            roles.split(' ').filter(|role| *role != "empty").count()
        );
    }

    it.alice.send("broken").answer();
    let call = it.last_request()["messages"][2]["tool_calls"][0].take();
    assert_eq!((&call["function"]["arguments"], call["id"].as_str().unwrap().len()), (&json!("{}"), 9));
}

#[test]
fn a_sampling_option_that_is_refused_is_dropped_once_and_the_operators_options_come_first() {
    let it = Prompted::new(|request| {
        let refusal = if request.body.get("max_tokens").is_some() {
            json!({ "error": { "message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead." } })
        } else if request.body["temperature"] == 0.2 {
            json!({ "error": { "message": "Only the default (1) value is supported.", "param": "temperature" } })
        } else if request.body.get("stream_options").is_some() {
            let fault = json!({ "loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted", "input": request.body });
            json!({ "object": "error", "message": { "detail": [fault] } })
        } else if request.body.get("response_format").is_some() {
            json!([{ "error": { "message": "Unknown name \"response_format\"" } }])
        } else {
            return request.json(completion("fine", 1));
        };
        request.answer("400 Bad", &refusal.to_string());
    });
    let set = |options: &str| it.home.run_with("skill set prose", &format!("options={options}")).expect(0);
    set(r#"{"temperature":0.2,"top_p":0.9}"#);
    for requests in [4, 5] {
        it.alice.send("hi").answer();
        assert_eq!((it.model.seen().len(), &it.last_request()["top_p"]), (requests, &json!(0.9)));
    }
    set(r#"{"temperature":1,"top_p":0.9}"#);
    it.alice.send("hi").answer();
    assert_eq!(it.last_request()["temperature"], 1);

    it.home.set_secret("key", "the-models-key");
    let options =
        "--option reasoning_effort=low --option top_p=null --option max_tokens=9000 --secret key --header api-key";
    it.home.ok(&format!("model add small --url {} --allow-private {options}", it.model.url));
    it.home.ok("policy export -o policy.toml");
    assert_eq!(it.home.json("policy apply policy.toml")["changes"], json!([]));
    it.alice.send("hi").answer();
    let Seen { body, headers, .. } = it.model.seen().pop().unwrap();
    assert_eq!(
        json!([body["reasoning_effort"], body.get("top_p").is_some(), body["max_completion_tokens"]]),
        json!(["low", false, 9000])
    );
    assert_eq!((&*headers["api-key"], headers.get("authorization")), ("the-models-key", None));

    // Without this one the answer would be another.
    set(r#"{"response_format":{"type":"json_object"}}"#);
    assert_has(&it.logs(it.alice.send("hi").id()), "HTTP 400: Unknown name \"response_format\"");
    assert_has(
        &it.home.refused(&format!("model add other --url {} --allow-private --option messages=[]", it.model.url)),
        "the host's to set",
    );
    let leak = format!("model add other --url {} --allow-private --option api_key=the-models-key", it.model.url);
    assert_has(&it.home.refused(&leak), "holds a secret");
    it.home.write("policy.toml", it.home.text("policy.toml").replace("\"low\"", "\"the-models-key\""));
    assert_has(&it.home.refused("policy apply policy.toml"), "holds a secret");
}

#[test]
fn the_providers_own_words_reach_the_operator_and_not_the_caller() {
    const BODIES: [&str; 6] = [
        r#"{"error":{"message":"account 4711","type":"x"}}"#,
        r#"[{"error":{"code":400,"message":"account 4711"}}]"#,
        r#"{"object":"error","message":"account 4711"}"#,
        r#"{"detail":[{"msg":"account 4711"}]}"#,
        r#"{"error":"account 4711"}"#,
        "account 4711",
    ];
    let next = AtomicU32::new(0);
    let it = Prompted::new(move |request| {
        drop(request.answer("403 No", BODIES[next.fetch_add(1, Ordering::SeqCst) as usize]))
    });
    for body in BODIES {
        let reply = it.alice.send("hi");
        assert_lacks(&reply.text, "account 4711");
        assert!(it.logs(reply.id()).contains("HTTP 403: account 4711\n"), "{body}");
    }
}

#[test]
fn a_busy_provider_is_asked_for_as_long_as_the_task_has_time() {
    let tries = AtomicU32::new(0);
    let it = Prompted::new(move |request| match tries.fetch_add(1, Ordering::SeqCst) {
        _ if request.text.contains("broke") => {
            drop(request.answer("429 No", r#"{"error":{"message":"No credit.","code":"insufficient_quota"}}"#))
        }
        _ if request.text.contains("always") => drop(request.answer("503 No", "overloaded")),
        ..5 => drop(request.answer("429 Slow", "")),
        _ => request.json(completion("at last", 1)),
    });
    assert_eq!(it.alice.send("hi").answer(), "at last");
    assert_eq!((it.alice.send("broke").state(), it.model.seen().len()), ("FAILED", 7));
    it.home.ok("skill limit prose --timeout 3s");
    assert_has(&it.logs(it.alice.send("always").id()), "HTTP 503: overloaded");
}

/// As Ollama does with a context of 4,096: it drops the oldest messages, and then halves what is left.
fn ollama(request: Received) {
    if request.path() == "/api/ps" {
        return request.json(json!({ "models": [{ "name": "small:latest", "context_length": 4_096 }] }));
    }
    let mut sizes =
        Vec::from_iter(request.body["messages"].as_array().unwrap().iter().map(|it| it.to_string().len() / 4));
    while sizes.iter().sum::<usize>() > 4_096 && sizes.len() > 2 {
        sizes.remove(1);
    }
    let counted = Some(sizes.iter().sum::<usize>()).filter(|tokens| *tokens < 4_096).unwrap_or(2_050);
    let counted = if request.text.contains("to the brim") { 4_096 } else { counted };
    let mut reply = completion("an answer", 0);
    reply["usage"] = json!({ "prompt_tokens": counted, "completion_tokens": 2 });
    if !request.text.contains("behind a gateway") {
        reply["system_fingerprint"] = "fp_ollama".into();
    }
    request.json(reply);
}

#[test]
fn a_prompt_that_was_cut_never_passes_as_a_whole_one() {
    let it = Prompted::new(ollama);
    let send = |context: &str, text: &str, words: usize| {
        it.alice.send_with(&(text.to_owned() + &" word".repeat(words)), json!({ "contextId": context }))
    };
    assert_eq!(
        (send("a", "short", 0).answer(), it.model.seen().iter().filter(|seen| seen.method == "POST").count()),
        ("an answer", 1)
    );
    assert_eq!(send("b", "long, and it fits", 2_900).answer(), "an answer");
    for reply in [
        send("b", "now the first message goes", 400),
        send("c", "too long", 3_400),
        send("d", "behind a gateway", 9_000),
        send("e", "behind a gateway, to the brim", 3_400),
    ] {
        assert_has(reply.status_text(), "PROMPT_CUT");
        assert_has(&it.logs(reply.id()), "OLLAMA_CONTEXT_LENGTH");
    }
}

#[test]
fn images_and_pdfs_reach_a_model_that_takes_them_and_one_that_does_not_is_told_so() {
    let it = Prompted::new(|request| match request.text.contains("blind") && request.text.contains("image_url") {
        true => drop(request.answer("500 No", r#"{"error":{"message":"image input is not supported"}}"#)),
        false => request.json(completion("seen", 1)),
    });
    let send = |text: &str| {
        let parts = json!([{ "text": text }, { "raw": base64(PNG) }, { "raw": base64(b"%PDF-1.7") }, { "url": "http://127.0.0.1:9/a.png" }]);
        it.alice.send_with("", json!({ "parts": parts }))
    };
    send("look").answer();
    let parts = it.last_request()["messages"][1]["content"].take();
    assert_eq!(column(&parts, "type"), ["text", "image_url", "file"]);
    let image = format!("data:image/png;base64,{}", base64(PNG));
    assert_eq!(
        (&parts[1]["image_url"]["url"], &parts[2]["file"]["file_data"]),
        (&json!(image), &json!("data:application/pdf;base64,JVBERi0xLjc="))
    );

    let body = json!({ "model": "main/prose", "messages": [{ "role": "user", "content": [{ "type": "image_url", "image_url": { "url": image } }] }] });
    Response::of(Client::new(it.server.url("/v1"), &it.alice.token).request("POST", "/chat/completions").json(&body));
    assert_eq!(it.last_request()["messages"][1]["content"][1]["image_url"]["url"], image);

    let reply = send("blind");
    assert_has(it.last_request()["messages"][1]["content"].as_str().unwrap(), "which this model cannot take");
    assert_has(&it.logs(reply.id()), "image input is not supported");
}

#[test]
fn model_test_says_how_far_a_model_gets() {
    let it = Prompted::new(|request| match &request.body["messages"][3]["content"] {
        _ if request.body["model"] == "gone" => {
            drop(request.answer("404 No", r#"{"error":{"message":"model not found"}}"#))
        }
        Value::String(code) => {
            let answer = completion(&format!("It is {code}."), 1);
            request.json(answer)
        }
        _ if request.body["model"] == "small" && request.body.get("tools").is_some() => {
            request.json(function_calls(&[("get_code", json!({}))]))
        }
        _ => request.json(completion("Hello.", 1)),
    });
    assert_eq!(
        column(&it.home.json("model test small")["checks"], "check"),
        ["answer", "function call", "function result"]
    );
    for (name, cause) in [("plain", "it called no function"), ("gone", "HTTP 404: model not found")] {
        it.home.ok(&format!("model add {name} --url {} --allow-private", it.model.url));
        assert_has(&it.home.refused(&format!("model test {name}")), cause);
    }
}
