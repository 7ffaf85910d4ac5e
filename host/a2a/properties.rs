//! Seeded property tests of the codecs: what one writes it reads back, and no input makes one panic.

use proptest::collection::{btree_map, vec};
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::push::Authentication;
use super::*;

const METHODS: [&str; 26] = [
    "SendMessage",
    "SendStreamingMessage",
    "GetTask",
    "ListTasks",
    "CancelTask",
    "SubscribeToTask",
    "CreateTaskPushNotificationConfig",
    "GetTaskPushNotificationConfig",
    "ListTaskPushNotificationConfigs",
    "DeleteTaskPushNotificationConfig",
    "GetExtendedAgentCard",
    "message/send",
    "message/stream",
    "tasks/get",
    "tasks/cancel",
    "tasks/resubscribe",
    "tasks/pushNotificationConfig/set",
    "tasks/pushNotificationConfig/get",
    "tasks/pushNotificationConfig/list",
    "tasks/pushNotificationConfig/delete",
    "agent/getAuthenticatedExtendedCard",
    "tasks/send",
    "tasks/sendSubscribe",
    "tasks/pushNotification/set",
    "tasks/pushNotification/get",
    "nope",
];

/// Keys and values that the codecs look for, so that random JSON gets past their first check.
const WORDS: &str = "message|skill|mode|async|sessionKey|result|error|task|artifacts|state|completed|statusUpdate|artifactUpdate|\
    artifact|parts|role|user|ROLE_USER|text|data|raw|url|file|bytes|uri|kind|type|id|taskId|messageId|\
    metadata|skillId|description|configuration|historyLength|pageSize|pageToken|status|statusTimestampAfter|\
    pushNotificationConfig|authentication|schemes|data_part_compat|value|message:send|tasks|pushNotificationConfigs";

fn word() -> impl Strategy<Value = String> {
    prop_oneof![4 => select(WORDS.split('|').collect::<Vec<_>>()).prop_map(str::to_owned), 1 => any::<String>()]
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        word().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 48, 6, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(word(), inner, 0..6).prop_map(|map| json!(map))
        ]
    })
}

fn object() -> impl Strategy<Value = Option<Object>> {
    of(btree_map("[a-z]{1,6}", value(), 1..3).prop_map(|map| Object::of(&map)))
}

fn label() -> impl Strategy<Value = String> {
    "(?s).{1,12}"
}

prop_compose! {
    fn part()(
        content in prop_oneof![
            any::<String>().prop_map(Content::Text),
            value().prop_map(|value| Content::Data(Json::of(&value))),
            any::<Vec<u8>>().prop_map(Content::Raw),
            label().prop_map(Content::Url),
        ],
        media_type in of(label()), filename in of(label()), metadata in object(),
    ) -> Part {
        Part { content, media_type, filename, metadata }
    }
}

prop_compose! {
    fn message()(
        message_id in label(), parts in vec(part(), 1..4), context_id in of(label()), task_id in of(label()),
        reference_task_ids in vec(label(), 0..2), extensions in vec(label(), 0..2), metadata in object(),
    ) -> Message {
        Message { message_id, role: Role::User, parts, context_id, task_id, reference_task_ids, extensions, metadata }
    }
}

prop_compose! {
    fn push_config()(ids in [label(), label(), label()], token in of(label()), given in of((label(), of(label())))) -> PushConfig {
        let [task_id, id, url] = ids;
        let authentication = given.map(|(scheme, credentials)| Authentication { scheme, credentials });
        PushConfig { task_id, id, url, token, authentication }
    }
}

fn call(method: &str, params: Value) -> Result<Call, Refusal> {
    rpc::decode(
        Responder::default(),
        json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string().as_bytes(),
        None,
    )
    .1
}

fn written(dialect: Dialect, reply: &Reply) -> Value {
    let mut responder = Responder::default();
    responder.dialect = dialect;
    serde_json::from_slice::<Value>(&responder.reply(reply)).unwrap()["result"].take()
}

fn task_of(message: &Message) -> Task {
    Task { history: vec![message.clone()], ..Task::new(TaskId::generate(), "c".to_owned(), Origin::default()) }
}

fn sent(call: Result<Call, Refusal>) -> Message {
    match call {
        Ok(Call::Send(request)) => request.message,
        other => panic!("not a send: {other:?}"),
    }
}

/// Before 1.0, only a file has a media type and a name.
fn as_before_1_0(mut message: Message) -> Message {
    for part in message.parts.iter_mut().filter(|part| matches!(part.content, Content::Text(_) | Content::Data(_))) {
        part.media_type = None;
        part.filename = None;
    }
    message
}

/// Whatever was read can be checked, and answered in every way.
fn answer((mut responder, call): (Responder, Result<Call, Refusal>)) {
    let body = match call {
        Ok(Call::Send(request)) => {
            let _ = (request.check(), request.named_skill());
            let event = responder.events(&Update::Task(task_of(&request.message)));
            assert_eq!(event.iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count(), 2);
            responder.reply(&Reply::Task(task_of(&request.message)))
        }
        Ok(_) => return,
        Err(refusal) => responder.refuse(&refusal).1.into_bytes(),
    };
    assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&body).is_ok());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7420), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn a_message_round_trips_in_1_0_on_both_bindings_and_in_the_store(message in message()) {
        let params = json!({ "message": written(Dialect::V1, &Reply::Task(task_of(&message)))["history"][0] });
        let body = params.to_string();
        let request = rest::Request { method: "POST", path: &["message:send"], query: "", body: body.as_bytes(), version: None };
        prop_assert_eq!(&sent(rest::decode(&request)), &message);
        prop_assert_eq!(&sent(call("SendMessage", params)), &message);
        let event = Event::Message(message);
        prop_assert_eq!(Json::of(&event).decode::<Event>().unwrap(), event);
    }

    #[test]
    fn a_message_round_trips_in_0_3(message in message()) {
        let params = json!({ "message": written(Dialect::V03, &Reply::Task(task_of(&message)))["history"][0] });
        prop_assert_eq!(sent(call("message/send", params)), as_before_1_0(message));
    }

    #[test]
    fn a_message_round_trips_in_the_early_dialect(message in message()) {
        let params = json!({ "id": "t", "message": written(Dialect::Early, &Reply::Task(task_of(&message)))["history"][0] });
        let read = sent(call("tasks/send", params));
        let message = as_before_1_0(message);
        prop_assert_eq!((read.parts, read.metadata), (message.parts, message.metadata));
    }

    #[test]
    fn a_description_round_trips_in_eyas(description in any::<String>()) {
        let message = sent(call("tasks/send", json!({ "description": description })));
        prop_assert_eq!(&written(Dialect::Eyas, &Reply::Task(task_of(&message)))["description"], &description);
    }

    #[test]
    fn a_text_round_trips_in_ethos(text in any::<String>()) {
        let message = sent(call("message/send", json!({ "skill": "s", "message": text })));
        let mut task = task_of(&message);
        task.status = Status::now(State::Completed, Some(message));
        prop_assert_eq!(&written(Dialect::Ethos, &Reply::Sent(Answer::Task(task)))["text"], &text);
    }

    #[test]
    fn the_client_reads_back_what_the_server_wrote(message in message()) {
        let artifacts = vec![Artifact { artifact_id: "a".to_owned(), parts: message.parts.clone(), ..Artifact::default() }];
        let reply = Reply::Sent(Answer::Task(Task { artifacts, ..task_of(&message) }));
        for (dialect, protocol, expected) in [
            (Dialect::V1, outbound::Protocol::V1, message.clone()),
            (Dialect::V03, outbound::Protocol::V03, as_before_1_0(message.clone())),
        ] {
            let Ok(Update::Task(task)) = outbound::read(protocol, &written(dialect, &reply).to_string()) else { panic!() };
            prop_assert_eq!((&task.artifacts[0].parts, &task.history[0].parts), (&expected.parts, &expected.parts));
        }
    }

    #[test]
    fn any_reply_is_read_or_said_to_be_invalid(reply in btree_map(word(), value(), 0..6)) {
        let body = json!(reply).to_string();
        for protocol in [outbound::Protocol::V1, outbound::Protocol::Ethos] {
            let read = outbound::open(&body).map(|opened| outbound::read(protocol, opened.result));
            prop_assert!(!matches!(read, Ok(Err(fault)) if fault.is_empty()));
        }
    }

    #[test]
    fn a_push_config_round_trips_in_every_dialect_that_has_one(config in push_config()) {
        for (dialect, method) in [
            (Dialect::V1, "CreateTaskPushNotificationConfig"),
            (Dialect::V03, "tasks/pushNotificationConfig/set"),
            (Dialect::Early, "tasks/pushNotification/set"),
        ] {
            let read = call(method, written(dialect, &Reply::Push(config.clone())));
            prop_assert!(matches!(&read, Ok(Call::SetPush(read, known)) if **read == config && *known == dialect), "{read:?}");
        }
    }

    #[test]
    fn a_cursor_round_trips(millis in any::<i64>(), id in any::<[u8; 16]>()) {
        let cursor = Cursor { updated: Timestamp::from_millis(millis), id: TaskId::from_bytes(id) };
        prop_assert_eq!(Cursor::decode(&cursor.encode()), Some(cursor));
    }

    #[test]
    fn any_parameters_get_a_well_formed_answer(id in value(), params in btree_map(word(), value(), 0..6)) {
        for (method, id) in METHODS.iter().flat_map(|method| [(method, &id), (method, &Value::Null)]) {
            let body = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
            answer(rpc::decode(Responder::default(), body.to_string().as_bytes(), None));
        }
    }

    #[test]
    fn a_damaged_send_gets_a_well_formed_answer(message in message(), damage in vec(any::<(prop::sample::Index, u8)>(), 0..3)) {
        for (dialect, method) in [(Dialect::V1, "SendMessage"), (Dialect::V03, "message/send"), (Dialect::Early, "tasks/send")] {
            let params = json!({ "id": "t", "message": written(dialect, &Reply::Task(task_of(&message)))["history"][0] });
            let mut body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string().into_bytes();
            damage.iter().for_each(|(place, byte)| *place.get_mut(&mut body) = *byte);
            answer(rpc::decode(Responder::default(), &body, None));
        }
    }

    #[test]
    fn any_route_gets_a_well_formed_answer(
        method in select(&["GET", "POST", "DELETE"][..]), path in vec(word(), 0..4), query in vec([word(), word()], 0..3),
        body in prop_oneof![any::<Vec<u8>>(), value().prop_map(|value| value.to_string().into_bytes())], version in of("[01.]{0,4}"),
    ) {
        let path = Vec::from_iter(path.iter().map(String::as_str));
        let query = Vec::from_iter(query.iter().map(|pair| pair.join("=")));
        let request = rest::Request { method, path: &path, query: &query.join("&"), body: &body, version: version.as_deref() };
        answer((Responder::rest(), rest::decode(&request)));
    }
}
