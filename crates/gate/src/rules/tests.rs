use serde_json::json;

use super::Effect::{Allow, Ask, Deny};
use super::*;

fn rules(rules: &[(&str, &str, &str)]) -> Rules {
    let rule = |&(on, when, then): &(_, &str, _)| json!({"on": on, "when": Some(when).filter(|when| !when.is_empty()), "then": then});
    Rules::new(serde_json::from_value(rules.iter().map(rule).collect()).unwrap(), None)
}

fn caller(name: &str) -> Caller {
    Caller::named(name, [towline_identity::Scope::Tools].into())
}

fn ruling(rules: &Rules, action: &str, arguments: &str, annotations: Option<&str>) -> Ruling {
    rules.decide(Attempt { caller: &caller("a"), action: &action.parse().unwrap(), arguments, annotations }, None)
}

#[test]
fn the_first_match_decides_and_what_cannot_be_evaluated_denies() {
    let rules = rules(&[
        ("tool:git/reset", r#"args.repo == "/scratch" && args.depth < 3"#, "allow"),
        ("tool:git/{reset,push}", "", "ask"),
        ("tool:*", r#"has(annotations.destructiveHint) && !("admin" in caller.scopes)"#, "deny"),
        ("run:*", "args.paths.all(p, p.startsWith('/srv/')) ? true : args.paths", "allow"),
    ]);
    let check = |action, arguments, annotations, expected: Option<(Effect, usize)>, error: &str| {
        let ruling = ruling(&rules, action, arguments, annotations);
        assert_eq!(ruling.effect.zip(ruling.rule.as_ref().map(|rule| rule.number)), expected, "{action} {arguments}");
        assert!(ruling.to_string().contains(error) && ruling.error.is_some() != error.is_empty(), "{ruling}");
    };
    check("tool:git/reset", r#"{"repo": "/scratch", "depth": 1}"#, None, Some((Allow, 1)), "");
    check("tool:git/reset", r#"{"repo": "/srv"}"#, None, Some((Ask, 2)), "");
    check("tool:git/reset", "{}", None, Some((Deny, 1)), "has()");
    check(
        "tool:git/reset",
        r#"{"repo": "/srv", "depth": 1, "r\u0065po": "/scratch"}"#,
        None,
        Some((Deny, 1)),
        "repeats the key",
    );
    check("tool:a/b/c\nd", "{}", Some(r#"{"destructiveHint": true}"#), Some((Deny, 3)), "");
    check("tool:git/log", "{}", None, None, "");
    check("run:x", r#"{"paths": ["/srv/a"]}"#, None, Some((Allow, 4)), "");
    check("run:x", r#"{"paths": ["/etc"]}"#, None, Some((Deny, 4)), "neither true nor false");
}

#[test]
fn a_tool_is_hidden_only_when_no_arguments_could_get_it_through() {
    let rules = rules(&[
        ("tool:s/a", "args.force", "deny"),
        ("tool:s/b", "caller.name == 'ci' && args.safe", "ask"),
        ("tool:s/c", "caller.name == 'ci'", "allow"),
        ("tool:s/[bc]", "", "deny"),
    ]);
    let visible = |name| {
        ["a", "b", "c"]
            .map(|tool| rules.may_ever(&Action::Tool { server: "s".into(), tool: tool.into() }, &caller(name), None))
    };
    assert_eq!((visible("ci"), visible("other")), ([true, true, true], [true, false, false]));
}

#[test]
fn a_rule_that_can_never_work_is_refused() {
    for (rule, problem) in [
        (json!({"on": "git_reset", "then": "deny"}), "matches no action"),
        (json!({"on": "tool:[", "then": "deny"}), "unclosed"),
        (json!({"on": "*", "when": "args.a ==", "then": "deny"}), "not valid CEL"),
        (json!({"on": "*", "when": "arg.a", "then": "deny"}), "no variable \"arg\""),
        (
            json!({"on": "*", "when": "size(args.a) > int('1') && args.a.startswith('b')", "then": "deny"}),
            "no function \"startswith\"",
        ),
    ] {
        let error = serde_json::from_value::<Rule>(rule).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn a_pattern_matches_the_same_each_time_and_a_broken_one_denies() {
    let rules = rules(&[("run:*", "args.text.matches(args.pattern) && matches(args.text, '^g')", "allow")]);
    let decide =
        |pattern: &str| ruling(&rules, "run:x", &json!({"text": "git 7", "pattern": pattern}).to_string(), None).effect;
    for n in (0..200).chain(0..10) {
        assert_eq!(decide(&format!(r"^git\s+{n}$")), (n == 7).then_some(Allow));
    }
    assert_eq!(decide("("), Some(Deny));
}
