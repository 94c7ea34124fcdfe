//! Looks through a condition for mistakes that would otherwise show only when it is evaluated, or never.

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};

/// The tests of a text that people use on paths.
const TEXT_TESTS: [&str; 4] = ["startsWith", "endsWith", "contains", "matches"];

/// Lists every call in an expression.
fn calls(root: &Expr) -> Vec<&CallExpr> {
    let mut found = Vec::new();
    let mut unvisited = vec![root];
    while let Some(expr) = unvisited.pop() {
        match expr {
            Expr::Call(call) => {
                found.push(call);
                unvisited.extend(call.target.iter().map(|target| &target.expr));
                unvisited.extend(call.args.iter().map(|argument| &argument.expr));
            }
            Expr::Comprehension(each) => unvisited.extend([&each.iter_range.expr, &each.loop_step.expr]),
            Expr::List(list) => unvisited.extend(list.elements.iter().map(|element| &element.expr)),
            Expr::Select(select) => unvisited.push(&select.operand.expr),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        unvisited.extend([&entry.key.expr, &entry.value.expr]);
                    }
                }
            }
            Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) => {}
        }
    }
    found
}

/// Fails if a pattern that is written out for `matches` is no regular expression.
pub(super) fn check_patterns(root: &Expr) -> Result<(), String> {
    for call in calls(root).into_iter().filter(|call| call.func_name == "matches") {
        let Some(Expr::Literal(LiteralValue::String(pattern))) = call.args.last().map(|last| &last.expr) else {
            continue;
        };
        if let Err(error) = regex::Regex::new(pattern.inner()) {
            let cause = error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
            return Err(format!("{:?} is not a valid regular expression: {cause}", pattern.inner()));
        }
    }
    Ok(())
}

/// Finds an argument that is compared as text although its name says that it is a path.
pub(super) fn path_compared_as_text(root: &Expr) -> Option<String> {
    for call in calls(root).into_iter().filter(|call| TEXT_TESTS.contains(&call.func_name.as_str())) {
        let Some(Expr::Select(select)) = call.target.as_ref().map(|target| &target.expr) else { continue };
        let is_argument = matches!(&select.operand.expr, Expr::Ident(name) if name == "args");
        let name = select.field.to_lowercase();
        if is_argument && ["path", "file", "dir", "directory", "folder"].iter().any(|end| name.ends_with(end)) {
            return Some(select.field.clone());
        }
    }
    None
}
