//! Calls a function of a component that exports no handler, with JSON in the forms that its schemas describe.

use serde_json::{Map, Value, json};
use wasmtime::Store;
use wasmtime::component::{InstancePre, Type, Val};

use super::bindings::types as wit;
use super::call::Guest;
use super::{Fault, Prepared, Request};
use crate::a2a::Failure;
use crate::artifact::functions::{RESULT_KEY, choose};

/// What one byte of JSON can take in memory, as a parsed value and then as one of wasmtime's.
const EXPANSION: usize = 64;

pub(super) async fn call(
    skill: &Prepared,
    pre: &InstancePre<Guest>,
    store: &mut Store<Guest>,
    Request(request): Request,
) -> wasmtime::Result<wit::Outcome> {
    // Admission checked the data against the schema, which allows only what fits.
    let unfit = || Fault::new(Failure::SkillFailed, "the arguments do not fit the function");
    let data = request.message.parts.iter().find_map(|part| match &part.content {
        wit::Content::Data(json) => Some(json),
        wit::Content::Text(_) | wit::Content::Raw(_) | wit::Content::Url(_) => None,
    });
    let data = data.ok_or_else(unfit)?;
    let mut held = store.data().broker.sandbox.budget.reserve();
    if !held.grow(data.len() * EXPANSION) {
        return Err(Fault::out_of_budget().into());
    }
    let functions = &skill.admitted().declaration().functions;
    let (function, mut given) =
        serde_json::from_str(data).ok().and_then(|data| choose(functions, data)).ok_or_else(unfit)?;

    let instance = pre.instantiate_async(&mut *store).await?;
    let interface = function.interface.as_ref().and_then(|name| instance.get_export_index(&mut *store, None, name));
    let index = instance.get_export_index(&mut *store, interface.as_ref(), &function.item);
    let callee = index.and_then(|index| instance.get_func(&mut *store, index)).ok_or_else(unfit)?;
    let ty = callee.ty(&*store);
    let arguments: Option<Vec<Val>> = ty.params().map(|(name, ty)| field(&mut given, name, &ty)).collect();
    let mut results = vec![Val::Bool(false); ty.results().len()];
    callee.call_async(&mut *store, &arguments.ok_or_else(unfit)?, &mut results).await?;

    let result = match results.pop() {
        Some(Val::Result(Err(error))) => {
            return Ok(wit::Outcome::Failed(match payload(error)? {
                Value::Null => format!("{} failed", function.name),
                Value::String(text) => text,
                other => other.to_string(),
            }));
        }
        Some(Val::Result(Ok(value))) => payload(value)?,
        value => payload(value.map(Box::new))?,
    };
    let content = wit::Content::Data(json!({ RESULT_KEY: result }).to_string());
    let parts = vec![wit::Part { content, media_type: None, filename: None, metadata: None }];
    let artifact =
        wit::Artifact { id: "result".to_owned(), name: None, description: None, parts, metadata: None, extras: None };
    Ok(wit::Outcome::Completed(wit::Completion { artifacts: vec![artifact], status: None, extras: None }))
}

fn field(object: &mut Map<String, Value>, name: &str, ty: &Type) -> Option<Val> {
    from_json(object.remove(name).unwrap_or_default(), ty)
}

/// The depth of a type is bounded when the skill is admitted.
fn from_json(json: Value, ty: &Type) -> Option<Val> {
    let case = |json, ty: Option<Type>| ty.map_or(Some(None), |ty| from_json(json, &ty).map(|it| Some(Box::new(it))));
    let text = |json: Value| json.as_str().map(str::to_owned);
    Some(match (ty, json) {
        (Type::Bool, Value::Bool(value)) => Val::Bool(value),
        (Type::U8, json) => Val::U8(integer(&json)?),
        (Type::U16, json) => Val::U16(integer(&json)?),
        (Type::U32, json) => Val::U32(integer(&json)?),
        (Type::U64, json) => Val::U64(integer(&json)?),
        (Type::S8, json) => Val::S8(integer(&json)?),
        (Type::S16, json) => Val::S16(integer(&json)?),
        (Type::S32, json) => Val::S32(integer(&json)?),
        (Type::S64, json) => Val::S64(integer(&json)?),
        (Type::Float32, json) => Val::Float32(json.as_f64()? as f32),
        (Type::Float64, json) => Val::Float64(json.as_f64()?),
        (Type::Char, Value::String(text)) => Val::Char(text.parse().ok()?),
        (Type::String, Value::String(text)) => Val::String(text),
        (Type::Enum(_), Value::String(name)) => Val::Enum(name),
        (Type::Flags(_), Value::Array(names)) => Val::Flags(names.into_iter().map(text).collect::<Option<_>>()?),
        (Type::List(list), Value::Array(items)) => {
            let ty = list.ty();
            Val::List(items.into_iter().map(|item| from_json(item, &ty)).collect::<Option<_>>()?)
        }
        (Type::Tuple(tuple), Value::Array(items)) => Val::Tuple(
            items.into_iter().zip(tuple.types()).map(|(item, ty)| from_json(item, &ty)).collect::<Option<_>>()?,
        ),
        (Type::Record(record), Value::Object(mut object)) => {
            let fields = record.fields().map(|it| Some((it.name.to_owned(), field(&mut object, it.name, &it.ty)?)));
            Val::Record(fields.collect::<Option<_>>()?)
        }
        (Type::Option(_), Value::Null) => Val::Option(None),
        (Type::Option(option), json) => Val::Option(case(json, Some(option.ty()))?),
        (Type::Variant(variant), Value::Object(object)) => {
            let (name, json) = object.into_iter().next()?;
            let value = case(json, variant.cases().find(|known| known.name == name)?.ty)?;
            Val::Variant(name, value)
        }
        (Type::Result(result), Value::Object(mut object)) => Val::Result(match object.remove("ok") {
            Some(json) => Ok(case(json, result.ok())?),
            None => Err(case(object.remove("err")?, result.err())?),
        }),
        _ => return None,
    })
}

/// Clients that are built on protobuf send every number with a fraction, such as `3.0`.
fn integer<T: TryFrom<i128>>(json: &Value) -> Option<T> {
    let whole = || json.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i128);
    json.as_number()?.as_i128().or_else(whole)?.try_into().ok()
}

fn to_json(value: Val) -> Result<Value, Fault> {
    let invalid =
        |what| Fault::new(Failure::InvalidOutput, format!("the function returned {what}, which JSON cannot hold"));
    let number = |text: String| text.parse().map(Value::Number).map_err(|_| invalid("NaN or an infinity"));
    Ok(match value {
        Val::Bool(value) => value.into(),
        Val::U8(value) => value.into(),
        Val::U16(value) => value.into(),
        Val::U32(value) => value.into(),
        Val::U64(value) => value.into(),
        Val::S8(value) => value.into(),
        Val::S16(value) => value.into(),
        Val::S32(value) => value.into(),
        Val::S64(value) => value.into(),
        // By way of its text, so that 0.1 stays 0.1.
        Val::Float32(value) => number(format!("{value:?}"))?,
        Val::Float64(value) => number(format!("{value:?}"))?,
        Val::Char(value) => value.to_string().into(),
        Val::String(text) | Val::Enum(text) => text.into(),
        Val::Flags(names) => names.into(),
        Val::List(items) | Val::Tuple(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        Val::Record(fields) => {
            fields.into_iter().map(|(name, value)| Ok((name, to_json(value)?))).collect::<Result<_, Fault>>()?
        }
        Val::Option(value) => payload(value)?,
        Val::Variant(name, value) => json!({ name: payload(value)? }),
        Val::Result(Ok(value)) => json!({ "ok": payload(value)? }),
        Val::Result(Err(value)) => json!({ "err": payload(value)? }),
        _ => return Err(invalid("a resource")),
    })
}

fn payload(value: Option<Box<Val>>) -> Result<Value, Fault> {
    value.map_or(Ok(Value::Null), |value| to_json(*value))
}
