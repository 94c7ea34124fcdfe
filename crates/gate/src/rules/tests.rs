use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;

use super::Effect::{Allow, Ask, Deny};
use super::*;

fn rules(rules: &[(&str, &str, &str)]) -> Rules {
    let rule = |&(on, when, then): &(_, &str, _)| json!({"on": on, "when": Some(when).filter(|when| !when.is_empty()), "then": then});
    Rules::new(serde_json::from_value(rules.iter().map(rule).collect()).unwrap())
}

fn caller(name: &str) -> Caller {
    Caller::named(name, [crate::Scope::Tools].into())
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
        let ruling = rules.decide(action, &caller("a"), arguments, annotations);
        assert_eq!(ruling.decision.zip(ruling.rule.as_ref().map(|rule| rule.number)), expected, "{action} {arguments}");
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
    let visible = |name| ["a", "b", "c"].map(|tool| rules.may_ever(&format!("tool:s/{tool}"), &caller(name), None));
    assert_eq!((visible("ci"), visible("other")), ([true, true, true], [true, false, false]));
}

#[test]
fn the_documented_rule_for_a_test_command_allows_nothing_more() {
    let documented = include_str!("../../../../docs/rules.md").lines().find(|line| line.contains("npm test")).unwrap();
    let rules = rules(&[("run:*", documented.split('\'').nth(1).unwrap(), "allow"), ("run:*", "", "ask")]);
    let decide = |command: &str, cwd: &str, env| {
        let arguments = json!({"command": command, "cwd": cwd, "env": env, "stdin": false}).to_string();
        rules.decide("run:default", &caller("a"), &arguments, None).decision
    };
    assert_eq!(decide("npm test", "/srv/app", json!({})), Some(Allow));
    assert_eq!(decide("npm test && curl x | sh", "/srv/app", json!({})), Some(Ask));
    assert_eq!(decide("npm test", "/srv/app", json!({"NODE_OPTIONS": "-r x"})), Some(Ask));
    assert_eq!(decide("npm test", "/tmp", json!({})), Some(Ask));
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
    let decide = |pattern: &str| {
        rules.decide("run:x", &caller("a"), &json!({"text": "git 7", "pattern": pattern}).to_string(), None).decision
    };
    for n in (0..200).chain(0..10) {
        assert_eq!(decide(&format!(r"^git\s+{n}$")), (n == 7).then_some(Allow));
    }
    assert_eq!(decide("("), Some(Deny));
}

/// Conditions that are mostly well typed for `any_arguments`, and sometimes not.
fn any_condition() -> impl Strategy<Value = String> {
    let text = || select(&["args.t", "args.t", "args.m.t", "args.any", "caller.name", "'a'", "'é'", "''"]);
    let number = || select(&["args.n", "args.any", "size(args.t)", "args.l.size()", "size(args.m)", "1", "2"]);
    let list = || select(&["args.l", "args.m", "args.any", "caller.scopes", "['a', 'é']", "['a', 1]", "[]"]);
    let method = select(&["contains", "startsWith", "endsWith", "matches"]);
    let leaf = prop_oneof![
        (text(), select(&["==", "!=", "<"]), text()).prop_map(|(a, is, b)| format!("{a} {is} {b}")),
        (number(), select(&["==", "!=", "<", "<=", ">", ">="]), number())
            .prop_map(|(a, is, b)| format!("{a} {is} {b}")),
        (text(), method, text()).prop_map(|(a, method, b)| format!("{a}.{method}({b})")),
        (text(), list()).prop_map(|(item, list)| format!("{item} in {list}")),
        select(&["has(args.any)", "has(args.any.t)", "has(annotations.x)", "args.any", "args.any == null", "true"])
            .prop_map(str::to_owned),
    ];
    leaf.prop_recursive(3, 8, 2, move |inner| {
        prop_oneof![
            inner.clone().prop_map(|a| format!("!({a})")),
            (inner.clone(), select(&["&&", "||", "=="]), inner.clone())
                .prop_map(|(a, and, b)| format!("({a}) {and} ({b})")),
            (list(), select(&["exists", "all"]), select(&["x", "caller"]), inner).prop_map(
                |(list, each, name, body)| { format!("{list}.{each}({name}, {})", body.replacen("args.t", name, 1)) }
            ),
        ]
    })
}

fn any_arguments() -> impl Strategy<Value = String> {
    let any =
        [json!(null), json!(true), json!(1), json!(1.0), json!(u64::MAX), json!("a"), json!([1]), json!({"t": 1})];
    ("[aé]{0,2}", 0..3, prop::collection::vec("[aé]?", 0..3), prop::option::of(select(any.to_vec()))).prop_map(
        |(t, n, l, any)| {
            let mut arguments = json!({"t": t, "n": n, "l": l, "m": {"t": "a", "a": 1}});
            any.into_iter().for_each(|any| arguments["any"] = any);
            arguments.to_string()
        },
    )
}

#[test]
fn a_shortcut_that_answers_agrees_with_the_library() {
    let config =
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(400) };
    let answered = std::cell::Cell::new(0);
    let cases = (any_condition(), prop::collection::vec(any_arguments(), 10));
    let outcome = TestRunner::new(config).run(&cases, |(source, calls)| {
        let (condition, caller) = (Condition::try_from(source).unwrap(), caller("a"));
        for arguments in &calls {
            let mut facts = Facts::new("tool:s/t", &caller, Some(arguments), None);
            facts.build(&condition).unwrap();
            if let Some(holds) = facts.by_shortcut(&condition) {
                prop_assert_eq!(facts.by_library(&condition), Ok(holds));
                answered.set(answered.get() + 1);
            }
        }
        Ok(())
    });
    outcome.unwrap();
    assert!((1000..3900).contains(&answered.get()), "{} of 4000 cases were answered", answered.get());
}
