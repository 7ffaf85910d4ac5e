//! The JSON Schema of a WIT type. It takes exactly the JSON that the sandbox can turn into a value of that type.

use serde_json::{Map, Value, json};
use wasmparser::PrimitiveValType;
use wasmparser::component_types::{ComponentDefinedType, ComponentValType};
use wasmparser::types::Types;

/// Types can share their parts, so a small component can have ones that are huge when written out.
const MAX_ITEMS: usize = 3_000;
const MAX_DEPTH: usize = 12;

/// Why a type has no JSON form.
pub(super) struct Unsupported(pub &'static str);

pub(super) struct Writer<'a> {
    types: &'a Types,
    written: usize,
    depth: usize,
}

impl<'a> Writer<'a> {
    pub fn new(types: &'a Types) -> Self {
        Self { types, written: 0, depth: 0 }
    }

    /// A record, or the arguments of a function. A field that is an option may be left out.
    pub fn object<'b>(
        &mut self,
        fields: impl Iterator<Item = (&'b str, ComponentValType)>,
    ) -> Result<Value, Unsupported> {
        let mut properties = Map::new();
        let mut required = Vec::new();
        for (name, ty) in fields {
            self.count(name)?;
            properties.insert(name.to_owned(), self.schema(ty)?);
            required.extend((!self.is_option(ty)).then_some(name));
        }
        Ok(json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false }))
    }

    /// Of a case or a result, which may have none.
    pub fn payload(&mut self, ty: Option<ComponentValType>) -> Result<Value, Unsupported> {
        ty.map_or(Ok(json!({ "type": "null" })), |ty| self.schema(ty))
    }

    fn schema(&mut self, ty: ComponentValType) -> Result<Value, Unsupported> {
        self.count("")?;
        self.depth += 1;
        let schema = match ty {
            ComponentValType::Primitive(primitive) => primitive_schema(primitive),
            ComponentValType::Type(id) => self.defined(&self.types[id]),
        };
        self.depth -= 1;
        schema
    }

    fn defined(&mut self, ty: &ComponentDefinedType) -> Result<Value, Unsupported> {
        Ok(match ty {
            ComponentDefinedType::Primitive(primitive) => primitive_schema(*primitive)?,
            ComponentDefinedType::Record(record) => {
                self.object(record.fields.iter().map(|(name, ty)| (name.as_str(), *ty)))?
            }
            ComponentDefinedType::List { element, .. } => json!({ "type": "array", "items": self.schema(*element)? }),
            ComponentDefinedType::Tuple(tuple) => {
                let items: Vec<Value> = tuple.types.iter().map(|ty| self.schema(*ty)).collect::<Result<_, _>>()?;
                json!({ "type": "array", "minItems": items.len(), "maxItems": items.len(), "prefixItems": items })
            }
            ComponentDefinedType::Enum(names) => self.one_of(names.iter().map(|name| name.as_str()))?,
            ComponentDefinedType::Flags(names) => {
                json!({ "type": "array", "items": self.one_of(names.iter().map(|name| name.as_str()))? })
            }
            ComponentDefinedType::Option { ty, .. } if self.is_option(*ty) => {
                return Err(Unsupported("it has an option of an option, and JSON has only one null"));
            }
            ComponentDefinedType::Option { ty, .. } => json!({ "anyOf": [self.schema(*ty)?, { "type": "null" }] }),
            ComponentDefinedType::Variant(variant) => {
                self.cases(variant.cases.iter().map(|(name, case)| (name.as_str(), case.ty)))?
            }
            ComponentDefinedType::Result { ok, err, .. } => self.cases([("ok", *ok), ("err", *err)].into_iter())?,
            _ => return Err(Unsupported("it takes or returns a resource, which has no JSON form")),
        })
    }

    /// An object with one key, which names the case.
    fn cases<'b>(
        &mut self,
        cases: impl Iterator<Item = (&'b str, Option<ComponentValType>)>,
    ) -> Result<Value, Unsupported> {
        let mut properties = Map::new();
        for (name, ty) in cases {
            self.count(name)?;
            properties.insert(name.to_owned(), self.payload(ty)?);
        }
        Ok(
            json!({ "type": "object", "properties": properties, "minProperties": 1, "maxProperties": 1, "additionalProperties": false }),
        )
    }

    fn one_of<'b>(&mut self, names: impl Iterator<Item = &'b str>) -> Result<Value, Unsupported> {
        let names: Vec<&str> = names.map(|name| self.count(name).map(|()| name)).collect::<Result<_, _>>()?;
        Ok(json!({ "type": "string", "enum": names }))
    }

    /// One more type or name. A long name counts for several.
    fn count(&mut self, name: &str) -> Result<(), Unsupported> {
        self.written += 1 + name.len() / 64;
        let fits = self.written <= MAX_ITEMS && self.depth < MAX_DEPTH;
        if fits { Ok(()) } else { Err(Unsupported("its types are too large, or nested too deeply")) }
    }

    fn is_option(&self, ty: ComponentValType) -> bool {
        matches!(ty, ComponentValType::Type(id) if matches!(self.types[id], ComponentDefinedType::Option { .. }))
    }
}

fn primitive_schema(ty: PrimitiveValType) -> Result<Value, Unsupported> {
    let integer = |least: i64, most: u64| json!({ "type": "integer", "minimum": least, "maximum": most });
    Ok(match ty {
        PrimitiveValType::Bool => json!({ "type": "boolean" }),
        PrimitiveValType::U8 => integer(0, u8::MAX.into()),
        PrimitiveValType::U16 => integer(0, u16::MAX.into()),
        PrimitiveValType::U32 => integer(0, u32::MAX.into()),
        PrimitiveValType::U64 => integer(0, u64::MAX),
        PrimitiveValType::S8 => integer(i8::MIN.into(), i8::MAX as u64),
        PrimitiveValType::S16 => integer(i16::MIN.into(), i16::MAX as u64),
        PrimitiveValType::S32 => integer(i32::MIN.into(), i32::MAX as u64),
        PrimitiveValType::S64 => integer(i64::MIN, i64::MAX as u64),
        PrimitiveValType::F32 => json!({ "type": "number", "minimum": -3.4028235e38, "maximum": 3.4028235e38 }),
        PrimitiveValType::F64 => json!({ "type": "number" }),
        PrimitiveValType::Char => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
        PrimitiveValType::String => json!({ "type": "string" }),
        PrimitiveValType::ErrorContext => return Err(Unsupported("it takes or returns an error context")),
    })
}
