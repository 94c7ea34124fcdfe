//! Evaluates the everyday part of CEL on borrowed JSON, in a tenth of the library's instructions.
//!
//! The library stays the authority. A shortcut answers only when every operand is there and has the plain type; on
//! anything else it gives up, and the library decides and words the error. A property test holds the two together.

use std::borrow::Cow;
use std::cmp::Ordering;

use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, IdedExpr, LiteralValue, operators as op};
use regex::Regex;

use super::json::Json;

#[derive(Debug)]
pub(super) enum Shortcut {
    Constant(Json<'static>),
    /// By how many variables were bound after it.
    Variable(usize),
    Member(Box<Self>, String),
    Has(Box<Self>, String),
    Not(Box<Self>),
    Size(Box<Self>),
    Matches(Box<Self>, Regex),
    Binary(Binary, Box<[Self; 2]>),
    /// What `exists` and `all` expand to: the list, the first value, whether to go on, the next value, the result.
    Fold(Box<[Self; 5]>),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Binary {
    /// `||` for true, `&&` for false.
    SettledBy(bool),
    Equal(bool),
    Order(fn(Ordering) -> bool),
    Text(fn(&str, &str) -> bool),
    In,
}

#[derive(Clone, Copy)]
enum Operand<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Text(&'a str),
    List(&'a [Json<'a>]),
    Map(&'a [(Cow<'a, str>, Json<'a>)]),
}

/// The innermost variable's value, and the variables outside it.
struct Scope<'a, 'b>(Option<Operand<'a>>, Option<&'b Scope<'a, 'b>>);

impl Shortcut {
    /// `None` when the expression uses anything that has no shortcut. `variables` are in scope, the innermost last.
    pub(super) fn compile(expression: &IdedExpr, variables: &[&str]) -> Option<Self> {
        let boxed = |inner| Self::compile(inner, variables).map(Box::new);
        Some(match &expression.expr {
            Expr::Literal(_) | Expr::List(_) => Self::Constant(constant(expression)?),
            Expr::Ident(name) => Self::Variable(variables.iter().rev().position(|variable| variable == name)?),
            Expr::Select(select) if select.test => Self::Has(boxed(&select.operand)?, select.field.clone()),
            Expr::Select(select) => Self::Member(boxed(&select.operand)?, select.field.clone()),
            Expr::Call(call) => Self::call(call, variables)?,
            Expr::Comprehension(fold) if fold.iter_var2.is_none() => {
                let ComprehensionExpr { iter_range, accu_init, loop_cond, loop_step, result, .. } = &**fold;
                let inside = [variables, &[&fold.accu_var, &fold.iter_var]].concat();
                let after = &inside[..inside.len() - 1];
                let parts = [
                    (iter_range, variables),
                    (accu_init, variables),
                    (loop_cond, &inside),
                    (loop_step, &inside),
                    (result, after),
                ];
                let parts: Option<Vec<_>> = parts.into_iter().map(|(part, scope)| Self::compile(part, scope)).collect();
                Self::Fold(parts?.try_into().ok()?)
            }
            _ => return None,
        })
    }

    fn call(call: &CallExpr, variables: &[&str]) -> Option<Self> {
        let operands: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        let operand = |index: usize| Self::compile(operands[index], variables);
        let binary = match (call.func_name.as_str(), operands.len(), call.target.is_some()) {
            (op::NOT_STRICTLY_FALSE, 1, _) => return operand(0),
            (op::LOGICAL_NOT, 1, _) => return Some(Self::Not(operand(0)?.into())),
            ("size", 1, _) => return Some(Self::Size(operand(0)?.into())),
            ("matches", 2, _) => {
                let Json::Text(pattern) = constant(operands[1])? else { return None };
                return Some(Self::Matches(operand(0)?.into(), Regex::new(&pattern).ok()?));
            }
            (op::LOGICAL_OR, 2, _) => Binary::SettledBy(true),
            (op::LOGICAL_AND, 2, _) => Binary::SettledBy(false),
            (op::EQUALS, 2, _) => Binary::Equal(true),
            (op::NOT_EQUALS, 2, _) => Binary::Equal(false),
            (op::LESS, 2, _) => Binary::Order(Ordering::is_lt),
            (op::LESS_EQUALS, 2, _) => Binary::Order(Ordering::is_le),
            (op::GREATER, 2, _) => Binary::Order(Ordering::is_gt),
            (op::GREATER_EQUALS, 2, _) => Binary::Order(Ordering::is_ge),
            (op::IN, 2, _) => Binary::In,
            ("contains", 2, true) => Binary::Text(|text, part| text.contains(part)),
            ("startsWith", 2, true) => Binary::Text(|text, part| text.starts_with(part)),
            ("endsWith", 2, true) => Binary::Text(|text, part| text.ends_with(part)),
            _ => return None,
        };
        Some(Self::Binary(binary, [operand(0)?, operand(1)?].into()))
    }

    /// `variables` are the three that it was compiled with. `None` when the library must decide.
    pub(super) fn holds(&self, variables: &[Option<Json>; 3]) -> Option<bool> {
        let [first, second, third] = variables.each_ref().map(|json| Operand::of(json.as_ref()?));
        self.truth(&Scope(third, Some(&Scope(second, Some(&Scope(first, None))))))
    }

    fn truth<'a>(&'a self, scope: &Scope<'a, '_>) -> Option<bool> {
        if let Operand::Bool(holds) = self.value(scope)? { Some(holds) } else { None }
    }

    fn value<'a>(&'a self, scope: &Scope<'a, '_>) -> Option<Operand<'a>> {
        use Operand::{Bool, Int, List, Map, Text};
        Some(match self {
            Self::Constant(json) => Operand::of(json)?,
            Self::Variable(depth) => (0..*depth).try_fold(scope, |scope, _| scope.1)?.0?,
            Self::Member(map, name) => Operand::of(map.value(scope)?.member(name)??)?,
            Self::Has(map, name) => Bool(map.value(scope)?.member(name)?.is_some()),
            Self::Not(inner) => Bool(!inner.truth(scope)?),
            Self::Size(inner) => Int(match inner.value(scope)? {
                Text(text) => text.chars().count(),
                List(items) => items.len(),
                Map(members) => members.len(),
                _ => return None,
            } as i64),
            Self::Matches(text, regex) => match text.value(scope)? {
                Text(text) => Bool(regex.is_match(text)),
                _ => return None,
            },
            Self::Binary(Binary::SettledBy(settled), sides) => {
                Bool(if sides[0].truth(scope)? == *settled { *settled } else { sides[1].truth(scope)? })
            }
            Self::Binary(binary, sides) => Bool(match (*binary, sides[0].value(scope)?, sides[1].value(scope)?) {
                (Binary::Equal(wanted), left, right) => left.equals(right)? == wanted,
                (Binary::Order(holds), Int(left), Int(right)) => holds(left.cmp(&right)),
                (Binary::Text(holds), Text(left), Text(right)) => holds(left, right),
                (Binary::In, Text(key), map @ Map(_)) => map.member(key)?.is_some(),
                (Binary::In, item, List(items)) => {
                    items.iter().try_fold(false, |found, other| Some(found | item.equals(Operand::of(other)?)?))?
                }
                _ => return None,
            }),
            Self::Fold(parts) => {
                let [list, first, goes_on, next, result] = &**parts;
                let (List(items), mut so_far) = (list.value(scope)?, first.value(scope)?) else { return None };
                for item in items {
                    let inside = Scope(Operand::of(item), Some(&Scope(Some(so_far), Some(scope))));
                    if !goes_on.truth(&inside)? {
                        break;
                    }
                    so_far = next.value(&inside)?;
                }
                result.value(&Scope(Some(so_far), Some(scope)))?
            }
        })
    }
}

fn constant(expression: &IdedExpr) -> Option<Json<'static>> {
    Some(match &expression.expr {
        Expr::Literal(LiteralValue::Null) => Json::Null,
        Expr::Literal(LiteralValue::Boolean(value)) => Json::Bool(*value.inner()),
        Expr::Literal(LiteralValue::Int(value)) => Json::Int(*value.inner()),
        Expr::Literal(LiteralValue::String(text)) => Json::Text(text.inner().to_owned().into()),
        Expr::List(list) if list.optional_indices.is_empty() => {
            Json::List(list.elements.iter().map(constant).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

impl<'a> Operand<'a> {
    /// CEL compares numbers across their types, which is left to the library.
    fn of(json: &'a Json<'a>) -> Option<Self> {
        Some(match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Int(value) => Self::Int(*value),
            Json::Text(text) => Self::Text(text),
            Json::List(items) => Self::List(items),
            Json::Map(members) => Self::Map(members),
            Json::UInt(_) | Json::Float(_) => return None,
        })
    }

    /// `None` when this is no map.
    fn member(self, name: &str) -> Option<Option<&'a Json<'a>>> {
        let Self::Map(members) = self else { return None };
        Some(members.binary_search_by(|(key, _)| (**key).cmp(name)).ok().map(|index| &members[index].1))
    }

    fn equals(self, other: Self) -> Option<bool> {
        match (self, other) {
            (Self::Null, Self::Null) => Some(true),
            (Self::Bool(a), Self::Bool(b)) => Some(a == b),
            (Self::Int(a), Self::Int(b)) => Some(a == b),
            (Self::Text(a), Self::Text(b)) => Some(a == b),
            _ => None,
        }
    }
}
