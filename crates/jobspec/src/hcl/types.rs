//! The types of variables, and converting values to them.

use std::{collections::BTreeMap, rc::Rc};

use hcl_edit::expr::{Expression, ObjectKey};

use super::{
    fault::{EvalResult, Fault},
    value::Val,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Any,
    String,
    Number,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<Rc<str>, Type>),
}

fn unknown() -> Fault {
    let advice = "write string, number, bool, any, list(T), set(T), map(T), tuple([T]) or object({NAME = T})";
    Fault::new("this is not a type", advice)
}

impl Type {
    pub fn read(written: &Expression) -> EvalResult<Self> {
        let call = match written {
            Expression::Variable(name) => return Self::named(name),
            Expression::String(name) => return Self::named(name),
            Expression::FuncCall(call) if call.args.len() == 1 => call,
            _ => return Err(unknown()),
        };
        match (call.name.name.as_str(), call.args.get(0).ok_or_else(unknown)?) {
            ("list", element) => Ok(Self::List(Self::read(element)?.into())),
            ("set", element) => Ok(Self::Set(Self::read(element)?.into())),
            ("map", element) => Ok(Self::Map(Self::read(element)?.into())),
            ("tuple", Expression::Array(items)) => {
                items.iter().map(Self::read).collect::<EvalResult<_>>().map(Self::Tuple)
            }
            ("object", Expression::Object(fields)) => {
                let fields = fields.iter().map(|(key, value)| match key {
                    ObjectKey::Ident(name) => Ok((name.as_str().into(), Self::read(value.expr())?)),
                    ObjectKey::Expression(_) => Err(unknown()),
                });
                fields.collect::<EvalResult<_>>().map(Self::Object)
            }
            _ => Err(unknown()),
        }
    }

    fn named(name: &str) -> EvalResult<Self> {
        match name {
            "any" => Ok(Self::Any),
            "string" => Ok(Self::String),
            "number" => Ok(Self::Number),
            "bool" => Ok(Self::Bool),
            "list" => Ok(Self::List(Self::Any.into())),
            "map" => Ok(Self::Map(Self::Any.into())),
            _ => Err(unknown()),
        }
    }

    /// The type of a variable that states none, and has this default.
    pub fn of(default: &Val) -> Self {
        match default {
            Val::Null => Self::Any,
            Val::Bool(_) => Self::Bool,
            Val::Number(_) => Self::Number,
            Val::Text(_) => Self::String,
            Val::List(_) => Self::List(Self::Any.into()),
            Val::Set(_) => Self::Set(Self::Any.into()),
            Val::Map(_) => Self::Map(Self::Any.into()),
        }
    }

    pub fn convert(&self, value: &Val) -> EvalResult<Val> {
        match self {
            _ if matches!(value, Val::Null) => Ok(Val::Null),
            Self::Any => Ok(value.clone()),
            Self::String => value.text().map(Val::Text),
            Self::Number => value.number().map(Val::Number),
            Self::Bool => value.bool().map(Val::Bool),
            Self::List(element) => Val::try_list(value.items()?.iter().map(|item| element.convert(item))),
            Self::Set(element) => {
                Val::set(value.items()?.iter().map(|item| element.convert(item)).collect::<EvalResult<_>>()?)
            }
            Self::Map(element) => {
                let entries = value.entries()?.iter().map(|(key, v)| element.entry(key, v));
                Val::map(entries.collect::<EvalResult<_>>()?)
            }
            Self::Tuple(types) => match value.items()? {
                items if items.len() == types.len() => {
                    Val::try_list(types.iter().zip(items).map(|(wanted, item)| wanted.convert(item)))
                }
                items => Err(format!("expected {} elements, found {}", types.len(), items.len()).into()),
            },
            Self::Object(fields) => {
                let entries = value.entries()?;
                let fields = fields.iter().map(|(name, wanted)| match entries.get(name) {
                    Some(field) => wanted.entry(name, field),
                    None => Err(Fault::new(format!("the attribute {name:?} is missing"), "add it")),
                });
                Val::map(fields.collect::<EvalResult<_>>()?)
            }
        }
    }

    fn entry(&self, key: &Rc<str>, value: &Val) -> EvalResult<(Rc<str>, Val)> {
        Ok((Rc::clone(key), self.convert(value).map_err(|fault| fault.within(key))?))
    }
}
