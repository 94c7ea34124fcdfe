//! Makes an action's arguments fit to keep: masks their secrets, and cuts them to a bound.
//!
//! The result is valid JSON of the same shape. The room is shared out evenly, and what a short member leaves goes to the
//! longer ones, so only the longest strings and lists are shortened.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use towline_wire::json;

use crate::Secrets;
use crate::secrets::names_secret;

/// The most bytes of arguments in one record.
pub(crate) const MAX_ARGUMENTS: usize = 4096;
/// These members say what an action does, and rules go by them, so they get their room before the others.
const PREFERRED: [&str; 3] = ["command", "cwd", "paths"];
/// Each level reads its text once more, so a large value is not followed any deeper than this.
const MAX_DEPTH: usize = 16;
const MAX_CHILDREN: usize = 1024;
const MAX_KEY: usize = 128;
/// An object loses its last members, rather than give any less room than this.
const MEMBER_ROOM: usize = 32;
/// The same for a list, of which a few whole elements say more than the starts of many.
const ELEMENT_ROOM: usize = 256;
const ELLIPSIS: &str = "…";
/// This is [`crate::MASK`] as raw JSON.
const MASKED: &str = r#""***""#;

pub(crate) struct Kept {
    /// This is JSON on one line.
    pub(crate) json: String,
    pub(crate) is_cut: bool,
}

/// `raw` is valid JSON.
pub(crate) fn keep(raw: &str, secrets: &Secrets) -> Kept {
    let mut cutter = Cutter { secrets, is_cut: false };
    let mut json = cutter.value(raw.trim_ascii(), MAX_ARGUMENTS, 0);
    if json.contains('\n') || json.contains('\r') {
        json = json.replace(['\n', '\r'], " ");
    }
    Kept { json, is_cut: cutter.is_cut }
}

/// Masks a plain text, and then cuts it to about `room` bytes.
pub(crate) fn keep_text(text: &str, room: usize, secrets: &Secrets) -> String {
    let text = secrets.mask(text);
    if text.len() <= room {
        return text.into_owned();
    }
    [&text[..text.floor_char_boundary(room)], ELLIPSIS].concat()
}

struct Cutter<'a> {
    secrets: &'a Secrets,
    is_cut: bool,
}

/// A member of an object, or an element of a list.
struct Child<'a> {
    /// This is a member's key with its colon, and is empty for an element.
    label: String,
    value: &'a str,
    is_preferred: bool,
    /// The room that it gets in any case.
    least_room: usize,
}

impl Cutter<'_> {
    /// Returns at most `room` bytes, but no fewer than an empty value of its kind has.
    fn value(&mut self, raw: &str, room: usize, depth: usize) -> String {
        if raw.len() <= room && !self.secrets.may_be_in(raw) {
            return raw.into();
        }
        match raw.as_bytes().first() {
            Some(b'"') => self.string(raw, room),
            Some(b'{') => format!("{{{}}}", self.children(raw, room.saturating_sub(2), depth)),
            Some(b'[') => format!("[{}]", self.children(raw, room.saturating_sub(2), depth)),
            // It is a number that is a secret, or is very long.
            _ => {
                self.is_cut = true;
                "0".into()
            }
        }
    }

    fn string(&mut self, raw: &str, room: usize) -> String {
        let text = json::string(raw).unwrap_or_default();
        let text = self.secrets.mask(&text);
        if text.len() <= room {
            let whole = json::quote(&text);
            if whole.len() <= room {
                return whole;
            }
        }
        self.is_cut = true;
        let mut length = room.min(text.len());
        while length > 0 {
            let shortened = json::quote(&[&text[..text.floor_char_boundary(length)], ELLIPSIS].concat());
            if shortened.len() <= room {
                return shortened;
            }
            // Escapes make a text longer, so this takes off in proportion.
            length = (length * room / shortened.len()).min(length - 1);
        }
        "\"\"".into()
    }

    /// Returns what stands between the brackets of an object or a list.
    fn children(&mut self, raw: &str, room: usize, depth: usize) -> String {
        let mut children = self.read_children(raw, room, depth);
        let mut order: Vec<usize> = (0..children.len()).collect();
        order.sort_by_key(|&index| (!children[index].is_preferred, children[index].value.len()));

        let mut spare = room.saturating_sub(children.iter().map(Child::least_size).sum());
        let preferred = children.iter().filter(|child| child.is_preferred).count();
        for (done, &index) in order.iter().enumerate() {
            let sharing = if done < preferred { preferred - done } else { order.len() - done };
            let child = &mut children[index];
            let value = self.value(child.value, child.least_room + spare / sharing, depth + 1);
            spare = (spare + child.least_room).saturating_sub(value.len());
            child.label += &value;
        }
        let written: Vec<_> = children.into_iter().map(|child| child.label).collect();
        written.join(",")
    }

    /// Returns the children that there is room for, in their own order.
    fn read_children<'a>(&mut self, raw: &'a str, mut room: usize, depth: usize) -> Vec<Child<'a>> {
        let leading = if depth < MAX_DEPTH { serde_json::from_str::<Leading>(raw).ok() } else { None };
        let Some(leading) = leading else {
            self.is_cut = true;
            return Vec::new();
        };
        self.is_cut |= leading.has_more;

        let mut children = Vec::new();
        for (key, value) in leading.children {
            children.push(self.child(key, value, room, depth));
        }
        let mut is_full = false;
        let mut has_room = |child: &Child| {
            is_full |= child.least_size() > room;
            if !is_full {
                room -= child.least_size();
            }
            !is_full
        };
        children.retain(|child| !child.is_preferred || has_room(child));
        children.retain(|child| child.is_preferred || has_room(child));
        self.is_cut |= is_full;
        children
    }

    fn child<'a>(&mut self, key: Option<&str>, value: &'a str, room: usize, depth: usize) -> Child<'a> {
        let Some(key) = key else {
            // A list with little room still keeps the start of its first element.
            let least_room = value.len().min(ELEMENT_ROOM).min(room.saturating_sub(1).max(MEMBER_ROOM));
            return Child { label: String::new(), value, is_preferred: false, least_room };
        };
        let is_preferred = depth == 0 && PREFERRED.contains(&key.trim_matches('"'));
        let label = self.value(key, MAX_KEY, depth) + ":";
        let can_be_secret = !matches!(value, "null" | "true" | "false");
        let value = if can_be_secret && names_secret(&label) { MASKED } else { value };
        Child { label, value, is_preferred, least_room: value.len().min(MEMBER_ROOM) }
    }
}

impl Child<'_> {
    /// Its least room, with its key and its comma.
    fn least_size(&self) -> usize {
        self.label.len() + self.least_room + 1
    }
}

/// The first children of an object or a list, as raw keys and values. The rest take no memory, however many they are.
#[derive(Default)]
struct Leading<'a> {
    children: Vec<(Option<&'a str>, &'a str)>,
    has_more: bool,
}

impl<'de> Deserialize<'de> for Leading<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Leading<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<Self, A::Error> {
        while self.children.len() < MAX_CHILDREN {
            let Some(element) = elements.next_element::<&RawValue>()? else { return Ok(self) };
            self.children.push((None, element.get()));
        }
        while elements.next_element::<IgnoredAny>()?.is_some() {
            self.has_more = true;
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = members.next_entry::<&RawValue, &RawValue>()? {
            if self.children.len() < MAX_CHILDREN {
                self.children.push((Some(key.get()), value.get()));
            } else {
                self.has_more = true;
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    const SECRET: &str = "s3cret/\"välue\"";

    fn kept(raw: &str) -> (Value, bool) {
        static SECRETS: std::sync::LazyLock<Secrets> = std::sync::LazyLock::new(|| Secrets::new([SECRET.into()]));
        let Kept { json, is_cut } = keep(raw, &SECRETS);
        assert!(json.len() <= MAX_ARGUMENTS, "{} bytes", json.len());
        assert!(!json.contains('\n') && !json.contains("s3cret"), "{json}");
        (serde_json::from_str(&json).unwrap(), is_cut)
    }

    #[test]
    fn small_arguments_are_kept_byte_for_byte() {
        let raw = r#"{"z": 18446744073709551617, "a":[1.50]}"#;
        assert_eq!(keep(raw, &Secrets::default()).json, raw);
    }

    #[test]
    fn a_secret_is_masked_however_it_is_spelled_and_wherever_the_cut_falls() {
        let escaped = r#"{"a":"x s3cret\/\u0022v\u00e4lue\" y"}"#;
        assert_eq!(kept(escaped), (json!({"a": "x *** y"}), false));
        assert_eq!(kept(&json!({SECRET: format!("tl_{}", "a".repeat(43))}).to_string()).0, json!({"***": "***"}));
        for padding in MAX_ARGUMENTS - 40..MAX_ARGUMENTS {
            let (arguments, _) = kept(&json!({"a": "x".repeat(padding) + SECRET + "yyyy"}).to_string());
            assert!(!arguments["a"].as_str().unwrap().contains('s'));
        }
    }

    #[test]
    fn a_text_is_masked_if_its_key_calls_it_a_secret() {
        let raw =
            r#"{"db":{"Password" : "a"},"x-api-key":"b","t\u006fken":"c","max_tokens":9,"tokenizer":"d","key":"e"}"#;
        let masked = json!({"db": {"Password": "***"}, "x-api-key": "***", "token": "***", "max_tokens": 9, "tokenizer": "d", "key": "e"});
        assert_eq!(kept(raw), (masked, false));
    }

    #[test]
    fn short_members_stay_whole_and_a_command_goes_before_the_rest() {
        let command = "echo a; ".repeat(400);
        let raw = json!({"content": "x".repeat(100_000), "path": "/a/b"});
        let (arguments, is_cut) =
            kept(&json!({"raw": raw, "command": command, "cwd": "/", "paths": ["/a"]}).to_string());
        assert!(is_cut);
        assert_eq!(arguments["command"], command);
        assert_eq!(arguments["paths"], json!(["/a"]));
        assert_eq!(arguments["raw"]["path"], "/a/b");
        assert!(arguments["raw"]["content"].as_str().unwrap().ends_with("xxx…"));
    }

    #[test]
    fn a_long_list_keeps_its_first_elements() {
        let (arguments, is_cut) = kept(&json!({"list": Vec::from_iter(0..50_000), "last": true}).to_string());
        let list = arguments["list"].as_array().unwrap();
        assert!(is_cut && list.len() > 500 && arguments["last"] == true);
        assert!(list.iter().enumerate().all(|(index, element)| *element == index));
    }

    #[test]
    fn deep_nesting_and_lone_surrogates_are_no_trouble() {
        assert!(kept(&format!("{{\"a\":{}{}}}", "[".repeat(50_000), "]".repeat(50_000))).1);
        assert_eq!(kept(r#"{"\ud800":"\udc00"}"#).0, json!({"\u{fffd}": "\u{fffd}"}));
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let text = ("[a\"\\\\\n\\x01é😀]{0,8}", 0..400_usize).prop_map(|(text, times)| json!(text.repeat(times)));
        let leaf = prop_oneof![Just(Value::Null), Just(json!(SECRET)), any::<i64>().prop_map(Value::from), text];
        leaf.prop_recursive(4, 60, 12, |inner| {
            let members = prop::collection::btree_map("[a-z]{1,5}|command", inner.clone(), 0..12);
            prop_oneof![prop::collection::vec(inner, 0..12).prop_map(Value::from), members.prop_map(|map| json!(map))]
        })
    }

    fn has_shape_of(kept: &Value, whole: &Value) -> bool {
        match (kept, whole) {
            (Value::Object(kept), Value::Object(whole)) => {
                kept.iter().all(|(key, value)| whole.get(key).is_some_and(|whole| has_shape_of(value, whole)))
            }
            (Value::Array(kept), Value::Array(whole)) => {
                kept.len() <= whole.len() && kept.iter().zip(whole).all(|(kept, whole)| has_shape_of(kept, whole))
            }
            (Value::String(kept), Value::String(whole)) => {
                whole == SECRET || whole.starts_with(kept.trim_end_matches(ELLIPSIS))
            }
            _ => kept == whole,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_arguments_keep_their_shape_within_the_bound_and_say_if_they_were_cut(whole in any_json()) {
            let (arguments, is_cut) = kept(&format!("{whole:#}"));
            prop_assert!(has_shape_of(&arguments, &whole));
            let masked = whole.to_string().replace(&json!(SECRET).to_string(), "\"***\"");
            let written = arguments.to_string();
            prop_assert_eq!(is_cut, written != masked);
        }
    }
}
