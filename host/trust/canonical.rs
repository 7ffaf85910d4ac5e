//! The one spelling of a JSON value that is signed.

use serde::Serialize;
use serde_json::Value;

/// RFC 8785.
pub fn standard(value: &impl Serialize) -> String {
    serde_json_canonicalizer::to_string(value).expect("what is signed has string keys and finite numbers")
}

/// RFC 8785, except that keys which are array indices come first, in numeric order, as in a JavaScript object.
pub fn ethos(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(ethos).collect::<Vec<_>>().join(",")),
        Value::Object(object) => {
            let place =
                |key: &str| key.parse::<u32>().ok().filter(|index| index.to_string() == key).unwrap_or(u32::MAX);
            let mut entries: Vec<_> = object.iter().collect();
            entries.sort_by_cached_key(|(key, _)| (place(key), key.encode_utf16().collect::<Vec<_>>()));
            let entries = entries.into_iter().map(|(key, value)| format!("{}:{}", standard(key), ethos(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
        }
        scalar => standard(scalar),
    }
}
