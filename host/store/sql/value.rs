//! What goes into a statement and comes out of one, in the four types that both databases share.

use std::borrow::Cow;

use crate::a2a::{Dialect, Json, State, TaskId, Timestamp};
use crate::store::{Error, Result};
use crate::trust::Digest;

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    /// UTF-8 without NUL. What callers choose is therefore a `Blob`.
    Text(Cow<'a, [u8]>),
    Blob(Cow<'a, [u8]>),
}

/// Its columns are taken from left to right.
pub struct Row(pub std::vec::IntoIter<Value<'static>>);

pub(super) trait Param {
    fn value(&self) -> Value<'_>;
}

/// One column, or a tuple of them.
pub(super) trait FromRow: Sized {
    fn from_row(row: &mut Row) -> Option<Self>;
}

macro_rules! values {
    ($($param:expr),* $(,)?) => { &[$($crate::store::sql::value::Param::value(&$param)),*] };
}
pub(super) use values;

impl Value<'_> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Int(number) => Value::Int(number),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Blob(bytes) => Value::Blob(bytes.into_owned().into()),
        }
    }
}

impl Row {
    pub(super) fn take<T: FromRow>(&mut self) -> Result<T> {
        T::from_row(self).ok_or_else(|| Error::Unavailable("it holds a value that writ did not write".to_owned()))
    }
}

macro_rules! params {
    ($($type:ty: $it:ident => $value:expr,)*) => {$(
        impl Param for $type {
            fn value(&self) -> Value<'_> {
                let $it = self;
                $value
            }
        }
    )*};
}

params! {
    i64: number => Value::Int(*number),
    u32: number => Value::Int((*number).into()),
    usize: number => Value::Int(*number as i64),
    bool: flag => Value::Int((*flag).into()),
    Timestamp: time => Value::Int(time.millis()),
    str: text => Value::Text(text.as_bytes().into()),
    String: text => text.as_str().value(),
    Json: json => json.as_str().value(),
    [u8]: bytes => Value::Blob(bytes.into()),
    Vec<u8>: bytes => bytes[..].value(),
    Digest: digest => digest.0[..].value(),
    TaskId: id => id.as_bytes()[..].value(),
}

impl<T: Param + ?Sized> Param for &T {
    fn value(&self) -> Value<'_> {
        (**self).value()
    }
}

impl<T: Param> Param for Option<T> {
    fn value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::value)
    }
}

impl FromRow for i64 {
    fn from_row(row: &mut Row) -> Option<Self> {
        if let Value::Int(number) = row.0.next()? { Some(number) } else { None }
    }
}

impl FromRow for Vec<u8> {
    fn from_row(row: &mut Row) -> Option<Self> {
        if let Value::Text(bytes) | Value::Blob(bytes) = row.0.next()? { Some(bytes.into_owned()) } else { None }
    }
}

impl<T: FromRow> FromRow for Option<T> {
    fn from_row(row: &mut Row) -> Option<Self> {
        if *row.0.as_slice().first()? == Value::Null { row.0.next().map(|_| None) } else { T::from_row(row).map(Some) }
    }
}

macro_rules! columns {
    ($($type:ty: $stored:ty => $convert:expr,)*) => {$(
        impl FromRow for $type {
            fn from_row(row: &mut Row) -> Option<Self> {
                <$stored>::from_row(row).and_then($convert)
            }
        }
    )*};
}

columns! {
    u32: i64 => |number| number.try_into().ok(),
    usize: i64 => |number| number.try_into().ok(),
    bool: i64 => |number| Some(number != 0),
    Timestamp: i64 => |millis| Some(Timestamp::from_millis(millis)),
    String: Vec<u8> => |bytes| String::from_utf8(bytes).ok(),
    Digest: Vec<u8> => |bytes| bytes.try_into().ok().map(Digest),
    TaskId: Vec<u8> => |bytes| bytes.try_into().ok().map(TaskId::from_bytes),
    State: String => |name| State::from_name(&name),
    Dialect: String => |name| Dialect::from_name(&name),
}

macro_rules! tuples {
    ($first:ident) => {};
    ($first:ident $($rest:ident)+) => {
        impl<$first: FromRow, $($rest: FromRow),+> FromRow for ($first, $($rest),+) {
            fn from_row(row: &mut Row) -> Option<Self> {
                Some(($first::from_row(row)?, $($rest::from_row(row)?),+))
            }
        }
        tuples!($($rest)+);
    };
}

tuples!(A B C D E F G H);
